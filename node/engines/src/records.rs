//! Reads turns and token counts from an engine's transcripts, and finds conversations that Rove did not start.

use std::time::Instant;

use rove_os::Environment;
use rove_proto::pb::TokenUsage;
use rove_runtime::prelude::*;

pub struct Records {
    /// A line that contains none of these strings is not counted, and is not parsed.
    pub needles: &'static [&'static str],
    pub mark: fn(&Value) -> Option<CountedRecord>,
    /// Finds the transcripts of conversations in these folders, until the deadline. Blocks.
    pub find_transcripts: fn(&Environment, &[PathBuf], Instant) -> Vec<FoundTranscript>,
    /// The path that a conversation's transcript must have to be resumed in this folder. Blocks.
    pub transcript_path: fn(&Environment, &Path, &str) -> PathBuf,
}

/// A record that matters to the count of turns and tokens.
#[derive(Debug, PartialEq)]
pub enum CountedRecord {
    /// A turn began. Any earlier turn that has not completed never will.
    Began { at: i64 },
    /// The model answered. One answer may be recorded several times.
    Answered { id: String, model: Option<String>, usage: TokenUsage },
    /// `id` stays the same when the conversation is forked.
    Completed { id: Option<String>, at: i64 },
}

pub struct FoundTranscript {
    pub folder: PathBuf,
    pub transcript: PathBuf,
}

pub(super) fn written_at(record: &Value) -> Option<i64> {
    Some(record["timestamp"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// A folder's entries, in descending order of name. A missing folder has none.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort_by(|one, other| other.cmp(one));
    paths
}

pub(super) fn is_jsonl(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "jsonl")
}
