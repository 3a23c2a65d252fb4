//! The one reader of text files that people write: prompts, scripts and lists.

use std::io::{self, Read};

use crate::limits;

/// Removes the byte-order mark that some editors put at the start of a file.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Reads UTF-8 and nothing else. A byte-order mark and the line ends of other systems make no difference.
pub fn read(source: impl Read, most: usize) -> io::Result<String> {
    let saved = limits::read(source, most)?;
    str::from_utf8(&saved).map(clean).map_err(|cause| {
        let line = saved[..cause.valid_up_to()].split(|byte| *byte == b'\n').count();
        io::Error::new(io::ErrorKind::InvalidData, format!("it is not UTF-8 text, at line {line}; save it as UTF-8"))
    })
}

/// A lone carriage return ends a line only where nothing else does, since a script may hold one on purpose.
pub fn clean(saved: &str) -> String {
    let text = without_bom(saved);
    if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_text_is_read_however_it_was_saved() {
        for saved in ["é\nb\n", "\u{feff}é\nb\n", "\u{feff}é\r\nb\r\n", "é\r\nb\n", "é\rb\r"] {
            assert_eq!(read(saved.as_bytes(), 99).unwrap(), "é\nb\n");
        }
        assert_eq!(clean("tr -d '\r'\n"), "tr -d '\r'\n");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        for (saved, line) in [(&b"ok\nfa\xe7ade"[..], 2), (b"\xff\xfea\0", 1)] {
            let refusal = read(saved, 99).unwrap_err().to_string();
            assert!(refusal.contains(&format!("not UTF-8 text, at line {line}")), "{refusal}");
        }
    }
}
