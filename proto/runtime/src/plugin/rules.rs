//! How a plugin's engine is read off its screen.

use regex::{RegexSet, RegexSetBuilder};
use serde::{Deserialize, Serialize};

const BOTTOM_LINES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScreenState {
    Working,
    Blocked,
    Idle,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Rule {
    written: Written,
    lines: RegexSet,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    state: ScreenState,
    #[serde(default)]
    all: Vec<String>,
    #[serde(default)]
    any: Vec<String>,
    line_regex: Option<Patterns>,
    bottom_lines: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Patterns {
    One(String),
    Several(Vec<String>),
}

impl TryFrom<Written> for Rule {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let patterns = match &written.line_regex {
            Some(Patterns::One(pattern)) => std::slice::from_ref(pattern),
            Some(Patterns::Several(patterns)) => patterns,
            None => &[],
        };
        if patterns.is_empty() && written.all.is_empty() && written.any.is_empty() {
            return Err("a rule needs one of all, any and line_regex".to_owned());
        }
        let lines = RegexSetBuilder::new(patterns).case_insensitive(true).build().map_err(|cause| cause.to_string())?;
        Ok(Self { written, lines })
    }
}

impl From<Rule> for Written {
    fn from(rule: Rule) -> Self {
        rule.written
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Rule {
    /// Its state, if every condition that it has holds. Blank lines do not count, and neither does case.
    pub fn read(&self, screen: &[String]) -> Option<ScreenState> {
        let Written { state, all, any, bottom_lines, .. } = &self.written;
        let lines: Vec<_> = screen.iter().map(|line| line.trim_end()).filter(|line| !line.is_empty()).collect();
        let bottom = &lines[lines.len().saturating_sub(bottom_lines.unwrap_or(BOTTOM_LINES))..];
        let text = bottom.join("\n").to_lowercase();
        let has = |words: &String| text.contains(&words.to_lowercase());
        let has_line = self.lines.is_empty() || bottom.iter().any(|line| self.lines.is_match(line));
        (has_line && all.iter().all(has) && (any.is_empty() || any.iter().any(has))).then_some(*state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_condition_has_to_hold_in_the_bottom_lines() {
        let text = "state = 'blocked'\nall = ['Allow', '?']\nany = ['yes', 'ok']\nline_regex = '^\\s*\\d\\.'\nbottom_lines = 2";
        let rule: Rule = toml::from_str(text).unwrap();
        let read = |screen: &str| rule.read(&screen.lines().map(str::to_owned).collect::<Vec<_>>());

        assert_eq!(read("old\nALLOW it?\n\n 1. Yes\n\n"), Some(ScreenState::Blocked));
        for screen in ["Allow it?\n1. Yes\nlater", "Allow it\n1. Yes", "Allow it?\n1. No", "Allow it?\nYes", ""] {
            assert_eq!(read(screen), None, "{screen}");
        }
    }
}
