//! Limits what one escape sequence can cost the emulator, which accepts counts and strings of any size.

use crate::device::Size;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;
/// The rest of a longer operating system command is dropped.
const MAX_OSC_BYTES: usize = 2048;
/// A character or a tab is repeated this often at most, or across the screen if that is wider.
const MAX_REPEATS: u16 = 256;

/// The state of the emulator's own parser, in just enough detail to apply the limits.
#[derive(Default)]
pub(super) enum Limiter {
    #[default]
    Text,
    Escape,
    Intermediate,
    Csi {
        /// The first parameter, which is still being read while `is_open`.
        count: u16,
        is_open: bool,
    },
    Osc {
        length: usize,
    },
}

/// The most cells that one sequence can touch.
pub(super) fn worst_cost(Size { cols, rows }: Size) -> usize {
    usize::from(cols) * usize::from(rows.max(cols / 4).max(48))
}

impl Limiter {
    /// Passes the output to `sink`, cut to the limits. Returns what its sequences may cost, in whole screens.
    pub(super) fn pass(&mut self, output: &[u8], size: Size, mut sink: impl FnMut(&[u8])) -> usize {
        let most = size.cols.max(MAX_REPEATS);
        let mut costly = 0;
        let (mut passed, mut next) = (0, 0);
        while next < output.len() {
            if let Self::Text = self {
                let Some(text) = memchr::memchr(ESCAPE, &output[next..]) else { break };
                next += text;
            }
            let byte = output[next];
            next += 1;
            match (&mut *self, byte) {
                (_, ESCAPE) => *self = Self::Escape,
                (_, CANCEL | SUBSTITUTE) | (Self::Osc { .. }, BELL) => *self = Self::Text,
                (Self::Escape, b'[') => *self = Self::Csi { count: 0, is_open: true },
                (Self::Escape, b']') => *self = Self::Osc { length: 0 },
                (Self::Escape, 0x20..=0x2f) => *self = Self::Intermediate,
                (Self::Escape | Self::Intermediate, 0x30..=0x7e) => {
                    costly += usize::from(matches!(byte, b'c' | b'8'));
                    *self = Self::Text;
                }
                (Self::Csi { count, is_open: true }, b'0'..=b'9') => {
                    *count = count.saturating_mul(10).saturating_add((byte - b'0').into());
                }
                (Self::Csi { is_open, .. }, 0x20..=0x3f) => *is_open = false,
                (Self::Csi { count, .. }, 0x40..=0x7e) => {
                    costly += match byte {
                        // Writing a character takes longer than clearing a cell.
                        b'b' => 8,
                        b'I' | b'J' | b'L' | b'M' | b'S' | b'T' | b'Z' | b'h' | b'l' => 1,
                        _ => 0,
                    };
                    if matches!(byte, b'b' | b'I' | b'Z') && *count > most {
                        // A new sequence cancels the unfinished one, and takes over its last byte.
                        sink(&output[passed..next - 1]);
                        sink(format!("\x1b[{most}").as_bytes());
                        passed = next - 1;
                    }
                    *self = Self::Text;
                }
                (Self::Osc { length: MAX_OSC_BYTES }, _) => {
                    sink(&output[passed..next - 1]);
                    let ends = |byte: &u8| matches!(*byte, ESCAPE | BELL | CANCEL | SUBSTITUTE);
                    next += output[next..].iter().position(ends).unwrap_or(output.len() - next);
                    passed = next;
                }
                (Self::Osc { length }, _) => *length += 1,
                _ => {}
            }
        }
        sink(&output[passed..]);
        costly
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_counts_and_strings_wherever_the_reads_end() {
        let long = "x".repeat(MAX_OSC_BYTES);
        let output = format!("a\x1b[9b\x1b[99999;1b\x1b[6\n5535Z\x1b[65535A999b\x1b]{long}more\x07\x1b(]{long}kept");
        let limited =
            format!("a\x1b[9b\x1b[99999;1\x1b[256b\x1b[6\n5535\x1b[256Z\x1b[65535A999b\x1b]{long}\x07\x1b(]{long}kept");
        for length in [1, 2, 3, 7, output.len()] {
            let (mut limiter, mut seen) = (Limiter::default(), Vec::new());
            for chunk in output.as_bytes().chunks(length) {
                limiter.pass(chunk, Size::INITIAL, |part| seen.extend_from_slice(part));
            }
            assert_eq!(String::from_utf8(seen).unwrap(), limited, "in reads of {length}");
        }
    }
}
