//! Shortens a line of JSON as it streams past, so that a line of any length can be parsed in little memory.

use super::message::MAX_CHARS;

/// How much of each string and each array or object is kept.
struct SizeLimits {
    string_bytes: usize,
    members: usize,
}

/// A code point can take twelve bytes as a pair of escapes, and a format may strip a wrapper before it clips.
const FULL_ALLOWANCE: SizeLimits = SizeLimits { string_bytes: 12 * (MAX_CHARS + 256), members: 4096 };
/// Enough for the fields that identify a record, which can come after its largest field.
const SMALL_ALLOWANCE: SizeLimits = SizeLimits { string_bytes: 1024, members: 64 };
const SMALL_AFTER_BYTES: usize = 768 << 10;
const GIVE_UP_AFTER_BYTES: usize = 1280 << 10;
/// The JSON parser refuses deeper nesting.
const MAX_DEPTH: usize = 128;

#[derive(Default)]
pub(crate) struct Abridger {
    kept: Vec<u8>,
    place: ScanState,
    /// For each open array or object, the commas so far.
    commas: Vec<usize>,
    /// While the rest of an array or object is being dropped: how many brackets have opened inside it.
    dropping: Option<usize>,
}

#[derive(Default, Clone, Copy)]
enum ScanState {
    #[default]
    Outside,
    /// In the part of a string that is kept. An escape is never cut, so `escape_left` counts its remaining bytes.
    Head { room: usize, escape_left: u8 },
    /// In the part of a string that is dropped.
    Tail { escaped: bool },
}

impl Abridger {
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes
            && !self.gave_up()
        {
            bytes = match self.place {
                ScanState::Outside => {
                    self.outside(*byte);
                    rest
                }
                ScanState::Head { room: 0, escape_left: 0 } => self.tail(bytes, false),
                ScanState::Head { room, escape_left } => {
                    self.head(*byte, room, escape_left);
                    rest
                }
                ScanState::Tail { escaped } => self.tail(bytes, escaped),
            };
        }
    }

    /// The shortened line, which may end a string in half a character: see [`mend`].
    pub(crate) fn finish(self) -> Option<Vec<u8>> {
        (!self.gave_up()).then_some(self.kept)
    }

    fn gave_up(&self) -> bool {
        self.kept.len() > GIVE_UP_AFTER_BYTES || self.commas.len() > MAX_DEPTH
    }

    fn allowance(&self) -> SizeLimits {
        if self.kept.len() < SMALL_AFTER_BYTES { FULL_ALLOWANCE } else { SMALL_ALLOWANCE }
    }

    fn keep(&mut self, byte: u8) {
        if self.dropping.is_none() {
            self.kept.push(byte);
        }
    }

    fn outside(&mut self, byte: u8) {
        match (byte, self.dropping) {
            (b'"', None) => self.place = ScanState::Head { room: self.allowance().string_bytes, escape_left: 0 },
            (b'"', Some(_)) => self.place = ScanState::Tail { escaped: false },
            (b'[' | b'{', None) => self.commas.push(0),
            (b'[' | b'{', Some(depth)) => self.dropping = Some(depth + 1),
            (b']' | b'}', None | Some(0)) => {
                self.commas.pop();
                self.dropping = None;
            }
            (b']' | b'}', Some(depth)) => self.dropping = Some(depth - 1),
            (b',', None) => {
                let allowed = self.allowance().members;
                if let Some(commas) = self.commas.last_mut() {
                    *commas += 1;
                    self.dropping = (*commas >= allowed).then_some(0);
                }
            }
            _ => {}
        }
        self.keep(byte);
    }

    fn head(&mut self, byte: u8, room: usize, escape_left: u8) {
        let room = room.saturating_sub(1);
        self.place = match (byte, escape_left) {
            (b'"', 0) => ScanState::Outside,
            (b'\\', 0) => ScanState::Head { room, escape_left: 1 },
            (b'u', 1) => ScanState::Head { room, escape_left: 4 },
            _ => ScanState::Head { room, escape_left: escape_left.saturating_sub(1) },
        };
        self.keep(byte);
    }

    /// Skips to the end of the string, and returns what follows it.
    fn tail<'a>(&mut self, bytes: &'a [u8], escaped: bool) -> &'a [u8] {
        let bytes = &bytes[usize::from(escaped)..];
        let is_escaped = |at: usize| bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let Some(quote) = memchr::memchr_iter(b'"', bytes).find(|&at| !is_escaped(at)) else {
            self.place = ScanState::Tail { escaped: is_escaped(bytes.len()) };
            return &[];
        };
        self.place = ScanState::Outside;
        self.keep(b'"');
        &bytes[quote + 1..]
    }
}

/// Replaces broken UTF-8 and unpaired surrogates, for which the parser would refuse a whole line. Engines written in
/// JavaScript leave such halves wherever they cut a string.
pub fn mend(line: &[u8]) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let line = String::from_utf8_lossy(line);
    let mut mended = String::with_capacity(line.len());
    let mut rest = &*line;
    while let Some(backslash) = rest.find('\\') {
        let (plain, escape) = rest.split_at(backslash);
        let (length, is_whole) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, true),
            (Some(0xD800..=0xDFFF), _) => (6, false),
            _ => (escape.ceil_char_boundary(2), true),
        };
        mended.extend([plain, if is_whole { &escape[..length] } else { "\u{fffd}" }]);
        rest = &escape[length..];
    }
    mended + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn abridge(line: &[u8], chunk: usize) -> Option<Value> {
        let mut abridger = Abridger::default();
        line.chunks(chunk).for_each(|bytes| abridger.feed(bytes));
        serde_json::from_str(&mend(&abridger.finish()?)).ok()
    }

    #[test]
    fn fields_after_a_huge_array_survive() {
        let record = json!({"rows": vec![json!({"cell": ["]\"}"]}); 20_000], "type": "user"});
        let short = abridge(record.to_string().as_bytes(), 1000).unwrap();
        assert_eq!(short["rows"].as_array().unwrap().len(), FULL_ALLOWANCE.members);
        assert_eq!(short["type"], "user");
    }

    #[test]
    fn fields_after_many_long_strings_survive() {
        let record = json!({"parts": vec!["x".repeat(200_000); 10], "type": "user"});
        let short = abridge(record.to_string().as_bytes(), 4096).unwrap();
        assert_eq!(short["parts"][9].as_str().unwrap().len(), SMALL_ALLOWANCE.string_bytes);
        assert_eq!(short["type"], "user");
    }

    #[test]
    fn half_a_character_does_not_cost_the_line() {
        let line = [br#"["\ud83d\ude00 \ud83d \ude00 \\ud83d "#.as_slice(), b"\xff\"]"].concat();
        assert_eq!(abridge(&line, 3).unwrap(), json!(["😀 \u{fffd} \u{fffd} \\ud83d \u{fffd}"]));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn a_long_string_keeps_its_start(motif in "[a\"\\\\\n\u{1}é😀u]{1,6}", chunk in 1..5000usize) {
            let long = motif.repeat(220_000 / motif.len());
            let short = abridge(json!({"text": long, "after": 1}).to_string().as_bytes(), chunk).unwrap();
            let text = short["text"].as_str().unwrap();
            prop_assert!(text.len() < long.len() && text.chars().count() > MAX_CHARS);
            prop_assert!(long.starts_with(text.trim_end_matches(char::REPLACEMENT_CHARACTER)));
            prop_assert_eq!(&short["after"], 1);
        }

        #[test]
        fn nonsense_is_refused(line in "x[\\[\\]{}\",\\\\ud8é]{0,200}", chunk in 1..9usize) {
            prop_assert_eq!(abridge(line.as_bytes(), chunk), None);
        }
    }
}
