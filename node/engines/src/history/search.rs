//! Finds text in a conversation, from the end backwards. Only lines whose bytes could contain the text are parsed.

use std::time::Instant;

use regex::{Regex, RegexBuilder, bytes};
use rove_proto::pb::{BlockType, Role};
use rove_runtime::prelude::*;

use super::Format;
use super::message::MAX_CHARS;
use super::transcript::{Line, Transcript};

const CONTEXT_CHARS: usize = 80;
const PREFILTER_CHARS: usize = 32;
const STRIDE: u64 = 64 << 10;
/// No match of the prefilter is longer than this.
const OVERLAP: u64 = 4 * PREFILTER_CHARS as u64;
/// A format recognizes injected and wrapped text by its start, so this much of a string is always kept.
const HEAD_BYTES: usize = 256;
const HEADER_BYTES: u64 = 1 << 20;
/// A longer line may have lost the end of a string by the time it is parsed.
const WHOLE_LINE_BYTES: u64 = 12 * MAX_CHARS as u64;

pub struct Query {
    text: Regex,
    /// Matches a part of the text that JSON does not escape.
    prefilter: bytes::Regex,
}

pub struct Hit {
    pub role: Role,
    pub at: Option<String>,
    pub snippet: String,
}

#[derive(Default)]
pub struct SearchResult {
    /// Newest first.
    pub hits: Vec<Hit>,
    pub ran_out_of_time: bool,
    /// The text may be in a part of a long message that could not be read.
    pub may_have_missed: bool,
}

impl Query {
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        let pieces = text.split(|character: char| character.is_control() || matches!(character, '"' | '\\'));
        let piece: String =
            pieces.max_by_key(|piece| piece.len()).unwrap_or("").chars().take(PREFILTER_CHARS).collect();
        Ok(Self {
            text: RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?,
            prefilter: bytes::RegexBuilder::new(&regex::escape(&piece)).case_insensitive(true).build()?,
        })
    }

    /// The latest messages that have the text, one hit each.
    pub fn find(&self, file: &Path, format: &Format, most: usize, deadline: Instant) -> io::Result<SearchResult> {
        let mut transcript = Transcript::open(file)?;
        let (mut found, mut offset) = (SearchResult::default(), transcript.end());
        while found.hits.len() < most
            && let Some(line) = transcript.line_before(offset, 0)?
        {
            if Instant::now() > deadline {
                return Ok(SearchResult { ran_out_of_time: true, ..found });
            }
            if self.may_be_in(&mut transcript, &line)? {
                let hit = transcript.record(&line, format.needles)?.and_then(|record| self.hit(record, format));
                found.may_have_missed |= hit.is_none() && line.end - line.start > WHOLE_LINE_BYTES;
                found.hits.extend(hit);
            }
            offset = line.start;
        }
        Ok(found)
    }

    fn may_be_in(&self, transcript: &mut Transcript, line: &Line) -> io::Result<bool> {
        for start in line.clone().step_by(STRIDE as usize) {
            if self.prefilter.is_match(transcript.bytes(start..line.end.min(start + STRIDE + OVERLAP))?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn hit(&self, mut record: Value, format: &Format) -> Option<Hit> {
        self.move_match_forward(&mut record);
        let message = (format.message)(&record)?;
        let mut said = message.blocks.iter().filter(|block| block.r#type() == BlockType::Text);
        let snippet = said.find_map(|block| self.snippet(block.text()))?;
        Some(Hit { role: message.role(), at: Some(message.timestamp).filter(|at| !at.is_empty()), snippet })
    }

    /// Cuts text out before a late match, because a format clips long strings and would lose the match.
    fn move_match_forward(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.len() > MAX_CHARS => {
                if let Some(late) = self.text.find(text).map(|found| found.start()).filter(|at| *at > MAX_CHARS / 2) {
                    let dropped = text.floor_char_boundary(HEAD_BYTES)..text.floor_char_boundary(late - MAX_CHARS / 4);
                    text.replace_range(dropped, "…");
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.move_match_forward(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.move_match_forward(member)),
            _ => {}
        }
    }

    fn snippet(&self, text: &str) -> Option<String> {
        let found = self.text.find(text)?;
        let start = text[..found.start()].char_indices().nth_back(CONTEXT_CHARS - 1).map_or(0, |(at, _)| at);
        let end = text[found.end()..].char_indices().nth(CONTEXT_CHARS).map_or(text.len(), |(at, _)| found.end() + at);
        let words: Vec<_> = text[start..end].split_whitespace().collect();
        let cut = |is_cut| if is_cut { "…" } else { "" };
        Some(format!("{}{}{}", cut(start > 0), words.join(" "), cut(end < text.len())))
    }
}

/// The oldest record that has one of the needles, if it is near the start of the file.
pub(crate) fn first_record(file: &Path, needles: &[&str]) -> io::Result<Option<Value>> {
    let mut transcript = Transcript::open(file)?;
    let mut offset = 0;
    while offset < HEADER_BYTES
        && let Some(line) = transcript.line_at(offset)?
    {
        if let Some(record) = transcript.record(&line, needles)? {
            return Ok(Some(record));
        }
        offset = line.end;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use serde_json::json;
    use tempfile::NamedTempFile;

    use super::*;
    use crate::history::message;

    static SAYINGS: Format =
        Format { needles: &[], message: |it| message::new(Role::User, it, message::text(it["said"].as_str()?)) };

    fn find(query: &str, sayings: &[&str], deadline: Instant) -> SearchResult {
        let mut file = NamedTempFile::new().unwrap();
        sayings.iter().for_each(|said| writeln!(file, "{}", json!({"said": said})).unwrap());
        Query::new(query).unwrap().find(file.path(), &SAYINGS, 3, deadline).unwrap()
    }

    fn snippets(query: &str, sayings: &[&str]) -> Vec<String> {
        let found = find(query, sayings, Instant::now() + Duration::from_secs(600));
        found.hits.into_iter().map(|hit| hit.snippet).collect()
    }

    #[test]
    fn text_is_literal_in_any_case_and_however_json_escapes_it() {
        assert_eq!(
            snippets("ÉTÉ \"a.*\"\nc:\\", &["l'été \"A.*\"\nC:\\x", "été \"ab\"\nc:\\"]),
            ["l'été \"A.*\" C:\\x"]
        );
        assert_eq!(snippets("said", &["nothing"]), [""; 0]);
    }

    #[test]
    fn a_match_is_found_far_into_a_long_message() {
        let long = format!("{}needle{}", "é".repeat(80_000), "x".repeat(500));
        assert_eq!(snippets("needle", &[&long]), [format!("…{}needle{}…", "é".repeat(80), "x".repeat(80))]);
    }

    #[test]
    fn a_match_beyond_what_can_be_read_is_not_denied() {
        let (long, later) = (format!("{}needle", "x".repeat(300_000)), Instant::now() + Duration::from_secs(600));
        assert!(find("needle", &[&long], later).may_have_missed);
        assert!(!find("absent", &[&long], later).may_have_missed);
    }

    #[test]
    fn a_search_that_is_out_of_time_says_so() {
        let found = find("a", &["a"], Instant::now() - Duration::from_secs(1));
        assert!(found.ran_out_of_time && found.hits.is_empty());
    }
}
