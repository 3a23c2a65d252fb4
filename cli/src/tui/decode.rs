//! Parses terminal input into events. Each keeps its bytes, so that a program in a pane gets just what was typed.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

pub(super) struct TerminalEvent {
    pub bytes: Vec<u8>,
    /// A key that the UI itself has no use for is `Null`.
    pub event: Event,
}

#[derive(Default)]
pub(super) struct Decoder {
    unfinished: Vec<u8>,
    /// How much of an unfinished paste is known not to have its end.
    searched: usize,
}

impl Decoder {
    /// A terminal writes a key's bytes at once, so an Escape at the end is that key, unless `is_cut_off`.
    pub(super) fn take(&mut self, chunk: &[u8], is_cut_off: bool) -> Vec<TerminalEvent> {
        self.unfinished.extend(chunk);
        let (mut rest, mut all) = (&self.unfinished[..], Vec::new());
        while let Some(length) = length(rest, self.searched, is_cut_off) {
            let (bytes, more) = rest.split_at(length);
            all.push(TerminalEvent { bytes: bytes.to_vec(), event: meaning(bytes) });
            (rest, self.searched) = (more, 0);
        }
        self.searched = rest.len().saturating_sub(PASTE_END.len());
        self.unfinished.drain(..self.unfinished.len() - rest.len());
        all
    }
}

/// The length of the first key. `None` if more of it is to come.
fn length(bytes: &[u8], searched: usize, is_cut_off: bool) -> Option<usize> {
    let whole = |length: usize| (bytes.len() >= length).then_some(length);
    match bytes {
        [] => None,
        _ if bytes.starts_with(PASTE_START) => Some(
            searched + bytes[searched..].windows(PASTE_END.len()).position(|it| it == PASTE_END)? + PASTE_END.len(),
        ),
        [ESC] | [ESC, b'[' | b'O'] => (!is_cut_off).then_some(bytes.len()),
        // A mouse event in the oldest encoding.
        [ESC, b'[', b'M', ..] => whole(6),
        [ESC, b'[', rest @ ..] => {
            let end = rest.iter().position(|byte| !(0x20..0x40).contains(byte))?;
            Some(2 + end + usize::from((0x40..0x7f).contains(&rest[end])))
        }
        [ESC, b'O', b'A'..=b'Z', ..] => Some(3),
        [ESC, b'\r' | 0x20..0x80, ..] => Some(2),
        [first @ 0xc2..0xf5, rest @ ..] => {
            let (wanted, following) =
                (first.leading_ones() as usize, rest.iter().take(3).take_while(|byte| *byte >> 6 == 2).count());
            if following == rest.len() { whole(wanted) } else { Some(wanted.min(following + 1)) }
        }
        _ => Some(1),
    }
}

fn meaning(bytes: &[u8]) -> Event {
    let key = |code, modifiers| Event::Key(KeyEvent::new(code, modifiers));
    let plain = |code| key(code, KeyModifiers::NONE);
    if let Some(text) = bytes.strip_prefix(PASTE_START).and_then(|rest| rest.strip_suffix(PASTE_END)) {
        return Event::Paste(String::from_utf8_lossy(text).into());
    }
    match bytes {
        [ESC, b'[' | b'O', name @ ..] => match name {
            [b'<', report @ ..] => mouse(report).map_or(plain(KeyCode::Null), Event::Mouse),
            b"I" => Event::FocusGained,
            b"O" => Event::FocusLost,
            b"A" => plain(KeyCode::Up),
            b"B" => plain(KeyCode::Down),
            b"C" => plain(KeyCode::Right),
            b"D" => plain(KeyCode::Left),
            b"H" | b"1~" => plain(KeyCode::Home),
            b"F" | b"4~" => plain(KeyCode::End),
            b"Z" => plain(KeyCode::BackTab),
            b"3~" => plain(KeyCode::Delete),
            b"5~" => plain(KeyCode::PageUp),
            b"6~" => plain(KeyCode::PageDown),
            b"5;2~" => key(KeyCode::PageUp, KeyModifiers::SHIFT),
            b"6;2~" => key(KeyCode::PageDown, KeyModifiers::SHIFT),
            b"24~" => plain(KeyCode::F(12)),
            _ => plain(KeyCode::Null),
        },
        [ESC, b'\r'] => key(KeyCode::Enter, KeyModifiers::ALT),
        [ESC] => plain(KeyCode::Esc),
        [ESC, ..] => plain(KeyCode::Null),
        b"\r" => plain(KeyCode::Enter),
        b"\t" => plain(KeyCode::Tab),
        b"\x7f" => plain(KeyCode::Backspace),
        [control @ ..0x20] => {
            key(KeyCode::Char(char::from(control + 0x40).to_ascii_lowercase()), KeyModifiers::CONTROL)
        }
        _ => {
            plain(str::from_utf8(bytes).ok().and_then(|text| text.chars().next()).map_or(KeyCode::Null, KeyCode::Char))
        }
    }
}

/// Reads `CODE;COLUMN;ROW` and its `M`, or `m` for a release.
fn mouse(report: &[u8]) -> Option<MouseEvent> {
    let (end, numbers) = report.split_last()?;
    let numbers: Vec<u16> =
        str::from_utf8(numbers).ok()?.split(';').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let [code, column, row] = numbers[..] else { return None };
    let button = [MouseButton::Left, MouseButton::Middle, MouseButton::Right].get(usize::from(code & 3)).copied();
    let kind = match code & !0x1c {
        0..3 if *end == b'm' => MouseEventKind::Up(button?),
        0..3 => MouseEventKind::Down(button?),
        32..36 => button.map_or(MouseEventKind::Moved, MouseEventKind::Drag),
        64 => MouseEventKind::ScrollUp,
        65 => MouseEventKind::ScrollDown,
        66 => MouseEventKind::ScrollLeft,
        67 => MouseEventKind::ScrollRight,
        _ => return None,
    };
    let held = [(4, KeyModifiers::SHIFT), (8, KeyModifiers::ALT), (16, KeyModifiers::CONTROL)].into_iter();
    let modifiers = held.filter(|(bit, _)| code & bit != 0).map(|(_, modifier)| modifier).collect();
    Some(MouseEvent { kind, column: column.checked_sub(1)?, row: row.checked_sub(1)?, modifiers })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escape_waits_for_no_later_key() {
        for (chunk, keys) in
            [("\x1b\x1b", 2), ("\x1bO", 1), ("\x1b[", 1), ("\x1bOtwo", 4), ("é日🦀", 3), ("\x1b[1;5", 0)]
        {
            assert_eq!(Decoder::default().take(chunk.as_bytes(), false).len(), keys, "{chunk:?}");
        }
    }

    #[test]
    fn fuzz_keys() {
        let samples = ["a\x1b[A\x1bOBé\x1b\r", "\x1b[200~one\r\x1b[two\x1b[201~\x1b[<32;4;3M\x1b[M !!"];
        let words = ["\x1b", "\x1b[", "\x1b[<", "\x1b[200~", "\x1b[201~", ";", "65535", "M", "🦀"].map(String::from);
        rove_fuzz::check(&samples, &words, |bytes| {
            let [whole, trickled] = [bytes.len().max(1), 1].map(|size| {
                let mut decoder = Decoder::default();
                let keys: Vec<_> =
                    bytes.chunks(size).flat_map(|chunk| decoder.take(chunk, true)).map(|it| it.bytes).collect();
                assert_eq!([keys.concat(), decoder.unfinished].concat(), bytes);
                keys
            });
            assert_eq!(whole, trickled);
        });
    }
}
