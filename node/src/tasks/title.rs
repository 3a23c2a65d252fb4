//! Makes a task's title: one short line.

use rove_engines::clean;

pub(crate) const PLACEHOLDER: &str = "(new task)";
const FROM_PROMPT_CHARS: usize = 40;

/// Puts the text on one line. `None` if it has no words.
pub(crate) fn flatten(text: &str) -> Option<String> {
    let words: Vec<_> = words(text).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

pub(crate) fn from_prompt(prompt: &str) -> Option<String> {
    let start = words(&clean(prompt)).take(FROM_PROMPT_CHARS).collect::<Vec<_>>().join(" ");
    match start.char_indices().nth(FROM_PROMPT_CHARS) {
        Some((cut, _)) => Some(format!("{}…", start[..cut].trim_end())),
        None => flatten(&start),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_one_line_cut_by_characters() {
        assert_eq!(flatten(" a\r\n\tb\x1bc ").as_deref(), Some("a b c"));
        assert_eq!(flatten("\n "), None);
        assert_eq!(from_prompt(&"é".repeat(40)), Some("é".repeat(40)));
        assert_eq!(from_prompt(&"é".repeat(41)), Some("é".repeat(40) + "…"));
    }
}
