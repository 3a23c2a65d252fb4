//! Parses the `OSC 7501 ; state=... ST` sequences with which a program reports its state, even across reads.

use rove_proto::pb::Announcement;

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const OPENING: &[u8] = b"\x1b]7501;";
const MAX_SEQUENCE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Announcements {
    /// The start of a sequence that may turn out to be an announcement.
    pending: Vec<u8>,
    last: Option<Announcement>,
}

impl Announcements {
    /// Returns only changes of state, so that a program that repeats itself cannot push hook events out of their
    /// buffer.
    pub(super) fn read(&mut self, mut output: &[u8]) -> Vec<Announcement> {
        let mut changes = Vec::new();
        loop {
            if self.pending.is_empty() {
                output = &output[memchr::memchr(ESCAPE, output).unwrap_or(output.len())..];
            }
            let Some((&byte, rest)) = output.split_first() else { return changes };
            output = rest;
            changes.extend(self.take(byte).filter(|state| self.last.replace(*state) != Some(*state)));
        }
    }

    fn take(&mut self, byte: u8) -> Option<Announcement> {
        let body = self.pending.strip_prefix(OPENING);
        let ends = body.filter(|_| matches!(byte, BELL | ESCAPE)).and_then(parse);
        let goes_on = match body {
            Some(body) => !byte.is_ascii_control() && body.len() < MAX_SEQUENCE_BYTES,
            None => OPENING.get(self.pending.len()) == Some(&byte),
        };
        if !goes_on {
            self.pending.clear();
        }
        if goes_on || byte == ESCAPE {
            self.pending.push(byte);
        }
        ends
    }
}

fn parse(body: &[u8]) -> Option<Announcement> {
    let mut pairs = body.split(|byte| matches!(byte, b';' | b':'));
    Some(match pairs.find_map(|pair| pair.trim_ascii().strip_prefix(b"state="))? {
        b"working" => Announcement::Working,
        b"blocked" => Announcement::Blocked,
        b"done" => Announcement::Done,
        b"idle" => Announcement::Idle,
        b"error" => Announcement::Error,
        b"clear" => Announcement::Clear,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_change_wherever_the_reads_end() {
        let output = "state=idle \x1b\x1b]7501;state=working\x07\x1b]7501;state=working\x07\x1b]75010;state=idle\x07\
                      \x1b]7501;state=asleep\x07\x1b]7501;state=idle\n\x07\x1b]7501;app=x:state=done\x1b\\";
        for length in 1..=output.len() {
            let mut reader = Announcements::default();
            let found: Vec<_> = output.as_bytes().chunks(length).flat_map(|chunk| reader.read(chunk)).collect();
            assert_eq!(found, [Announcement::Working, Announcement::Done], "in reads of {length}");
        }
    }
}
