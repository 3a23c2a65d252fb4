//! What an engine's own files tell besides a conversation: its turns, their cost, and where else it has been run.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rove_os::Environment;
use rove_proto::pb::TokenUsage;
use serde_json::Value;

pub struct Records {
    /// A line with none of these holds no mark.
    pub needles: &'static [&'static str],
    pub mark: fn(&Value) -> Option<CountedRecord>,
    /// The transcripts of conversations that were held in these folders, as far as the deadline allows. Blocks.
    pub held_in: fn(&Environment, &[PathBuf], Instant) -> Vec<Held>,
    /// Where the transcript of the conversation with this id has to be, to be resumed in this folder. Blocks.
    pub place_for: fn(&Environment, &Path, &str) -> PathBuf,
}

/// A record that matters to the count of turns and tokens.
#[derive(Debug, PartialEq)]
pub enum CountedRecord {
    /// Any turn before it that has not completed never will.
    Began { at: i64 },
    /// The model answered. An answer may be marked several times.
    Answered { id: String, model: Option<String>, usage: TokenUsage },
    /// `id` stays the same when the conversation is forked.
    Completed { id: Option<String>, at: i64 },
}

pub struct Held {
    pub folder: PathBuf,
    pub transcript: PathBuf,
}

pub(super) fn written_at(record: &Value) -> Option<i64> {
    Some(record["timestamp"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// In falling order of name. A folder that is not there has none.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort_by(|one, other| other.cmp(one));
    paths
}

pub(super) fn is_jsonl(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "jsonl")
}
