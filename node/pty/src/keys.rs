//! Tells a person's keys apart from the replies and reports that a terminal also sends.

pub(super) const PASTE_START: &[u8] = b"\x1b[200~";
pub(super) const PASTE_END: &[u8] = b"\x1b[201~";
const ESC: u8 = 0x1b;
const MAX_SEQUENCE_BYTES: usize = 4096;
// Modifier bits and an event type of the kitty keyboard protocol.
const SHIFT: u32 = 1;
const CONTROL: u32 = 4;
const LOCKS: u32 = 64 | 128;
const RELEASE: Option<u32> = Some(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    /// Puts text in a composer.
    Text,
    Backspace,
    /// Ctrl-U, which erases the line before the cursor.
    EraseLine,
    /// Moves the cursor, or changes the text in some other way.
    Edit,
    Enter,
    Escape,
    Interrupt,
}

/// Reads one terminal's input, which may be cut anywhere.
#[derive(Default)]
pub(super) struct KeyReader {
    unfinished: Vec<u8>,
    pasting: bool,
}

impl KeyReader {
    /// The keys in `input`. Replies, reports and releases are left out.
    pub(super) fn read(&mut self, input: &[u8]) -> Vec<Key> {
        let input = [&std::mem::take(&mut self.unfinished), input].concat();
        let (mut rest, mut keys) = (input.as_slice(), Vec::new());
        while let Some((key, length)) = self.next(rest) {
            keys.extend(key);
            rest = &rest[length..];
        }
        if rest.len() <= MAX_SEQUENCE_BYTES {
            self.unfinished = rest.to_vec();
        }
        keys
    }

    /// The first key or sequence in `input`, and its length. `None` until all of it has arrived.
    fn next(&mut self, input: &[u8]) -> Option<(Option<Key>, usize)> {
        let bracket = if self.pasting { PASTE_END } else { PASTE_START };
        if input.starts_with(bracket) {
            self.pasting = !self.pasting;
            // A paste may have several lines or become a placeholder, so the length of the draft is unknown after it.
            return Some(((!self.pasting).then_some(Key::Edit), bracket.len()));
        }
        if self.pasting {
            return (!PASTE_END.starts_with(input)).then_some((Some(Key::Text), 1));
        }
        Some(match *input {
            [] => return None,
            [ESC] | [ESC, ESC, ..] => (Some(Key::Escape), 1),
            // The oldest kind of mouse report ends in three bytes of any value.
            [ESC, b'[', b'M', ..] => (None, input.get(..6)?.len()),
            [ESC, b'[', ref rest @ ..] => {
                let end = rest.iter().position(|byte| !(0x20..0x40).contains(byte))?;
                (decode_key(&rest[..end], rest[end]), end + 3)
            }
            [ESC, b'O', last, ..] => (Some(if last == b'M' { Key::Enter } else { Key::Edit }), 3),
            [ESC, b']' | b'P' | b'_', _, ..] => {
                let end = 2 + input[2..].iter().position(u8::is_ascii_control)?;
                (None, if input[end] == ESC { input.get(..end + 2)?.len() } else { end + 1 })
            }
            [ESC, _, ..] => (Some(Key::Edit), 2),
            [b'\r', ..] => (Some(Key::Enter), 1),
            [0x03, ..] => (Some(Key::Interrupt), 1),
            [0x08 | 0x7f, ..] => (Some(Key::Backspace), 1),
            [0x15, ..] => (Some(Key::EraseLine), 1),
            // The later bytes of a character.
            [0x80..=0xbf, ..] => (None, 1),
            [byte, ..] => (Some(if byte.is_ascii_control() { Key::Edit } else { Key::Text }), 1),
        })
    }
}

/// Decodes a key as the kitty keyboard protocol or xterm's modifyOtherKeys sends it.
fn decode_key(parameters: &[u8], last: u8) -> Option<Key> {
    const KEYPAD_ENTER: u32 = 57414;

    let parameters = str::from_utf8(parameters).ok()?;
    let number = |field, part| parameters.split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok();
    let is_arrow = matches!(last, b'A'..=b'D' | b'F' | b'H');
    if is_arrow || last == b'~' && matches!(number(0, 0), Some(1..=8)) {
        return (number(1, 1) != RELEASE).then_some(Key::Edit);
    }
    let code = match (last, number(0, 0)?) {
        (b'u', code) if number(1, 1) != RELEASE => code,
        (b'~', 27) => number(2, 0)?,
        _ => return None,
    };
    let modifiers = number(1, 0).unwrap_or(1).saturating_sub(1) & !LOCKS;
    match (code, modifiers) {
        (13 | KEYPAD_ENTER, 0) => Some(Key::Enter),
        (27, 0) => Some(Key::Escape),
        (99, CONTROL) => Some(Key::Interrupt),
        // Keys without a character have private codes, among which are the keypad's digits and signs.
        (57344..57399 | 57417..=63743, _) => None,
        (127, 0) => Some(Key::Backspace),
        (117, CONTROL) => Some(Key::EraseLine),
        (127, _) => Some(Key::Edit),
        (32.., 0 | SHIFT) => Some(Key::Text),
        _ => Some(Key::Edit),
    }
}

/// The position in `keys` of the key that detaches from the terminal.
pub fn detach_key(keys: &[u8]) -> Option<usize> {
    (0..keys.len()).find(|start| starts_with_detach(&keys[*start..]))
}

/// Ctrl-], plainly or as the kitty keyboard protocol or xterm's modifyOtherKeys encodes it.
fn starts_with_detach(keys: &[u8]) -> bool {
    const BRACKET: Option<u32> = Some(b']' as u32);

    let Some(sequence) = keys.strip_prefix(b"\x1b[") else { return keys.starts_with(b"\x1d") };
    let Some(end) = sequence.iter().position(|byte| !matches!(byte, b'0'..=b';')) else { return false };
    let parameters = String::from_utf8_lossy(&sequence[..end]);
    let number = |field, part| parameters.split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok();
    let bracket = match sequence[end] {
        // The third code is the key's place on a US keyboard.
        b'u' => (number(0, 0) == BRACKET || number(0, 2) == BRACKET) && number(1, 1) != RELEASE,
        b'~' => number(0, 0) == Some(27) && number(2, 0) == BRACKET,
        _ => false,
    };
    bracket && number(1, 0).is_some_and(|modifiers| modifiers.saturating_sub(1) & !LOCKS == CONTROL)
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    #[test]
    fn knows_keys_in_every_encoding() {
        for (key, encodings) in [
            (Text, &["a", "漢", "\x1b[97u", "\x1b[97:65;2;65u"][..]),
            (Enter, &["\r", "\x1b[13u", "\x1b[13;129u", "\x1bOM"]),
            (Escape, &["\x1b", "\x1b[27u", "\x1b[27;1:1u"]),
            (Interrupt, &["\x03", "\x1b[99;5u", "\x1b[27;5;99~"]),
            (Backspace, &["\x7f", "\x1b[127u"]),
            (EraseLine, &["\x15", "\x1b[117;5u"]),
            (Edit, &["\x1b\r", "\x1b[13;2u", "\x1b[A", "\x1bOB", "\x1b[1;5C", "\x1b[3~"]),
        ] {
            for input in encodings {
                assert_eq!(KeyReader::default().read(input.as_bytes()), [key], "{input:?}");
            }
        }
    }

    #[test]
    fn ignores_what_is_not_typing() {
        let replies = "\x1b[?62;4c\x1b[3;7R\x1b[?1u\x1b[?2026;2$y\x1b]11;rgb:00/00/00\x07\x1bP>|xterm\x1b\\";
        let others = "\x1b[I\x1b[<0;3;4M\x1b[M !!\x1b[1;1:3A\x1b[97;1:3u\x1b[57441;2u";
        assert_eq!(KeyReader::default().read(format!("{replies}{others}").as_bytes()), []);
    }

    #[test]
    fn follows_a_sequence_across_reads() {
        let mut reader = KeyReader::default();
        let keys = ["\x1b[20", "0~\r\x1b", "[201~\x1b]11;rg", "b\x1b", "\\\r"].map(|part| reader.read(part.as_bytes()));
        assert_eq!(keys.concat(), [Text, Edit, Enter]);
    }

    #[test]
    fn ctrl_bracket_detaches_in_every_encoding() {
        for keys in ["\x1d", "\x1b[93;5u", "\x1b[93;133:1u", "\x1b[1098::93;5u", "\x1b[27;5;93~"] {
            assert!(starts_with_detach(keys.as_bytes()), "{keys:?}");
        }
        for keys in ["", "]", "\x1b[93u", "\x1b[93;5:3u", "\x1b[93;7u", "\x1b[93;5R", "\x1b[93;5"] {
            assert!(!starts_with_detach(keys.as_bytes()), "{keys:?}");
        }
    }
}
