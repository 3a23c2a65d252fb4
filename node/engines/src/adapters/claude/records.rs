//! Reads the turns in Claude's transcripts, and finds where Claude keeps the transcripts.

use std::time::Instant;

use rove_proto::models::Bill;
use rove_proto::pb::Provider;

use crate::adapters::prelude::*;
use crate::records::{CountedRecord, FoundTranscript, Records, entries, is_jsonl, text, written_at};

pub(super) static RECORDS: Records =
    Records { needles: &["\"user\"", "\"assistant\"", "\"turn_duration\""], mark, find_transcripts, transcript_path };

/// Claude cuts a longer project folder name at this length, and adds a hash.
const MAX_NAME: usize = 200;

fn mark(record: &Value) -> Option<CountedRecord> {
    if super::messages::NOT_CONVERSATION.iter().any(|flag| record[flag] == true) {
        return None;
    }
    let message = &record["message"];
    let is_result = |part: &Value| part["type"] == "tool_result";
    match record["type"].as_str()? {
        "user" if message["content"].as_array().is_some_and(|parts| parts.iter().any(is_result)) => None,
        "user" => Some(CountedRecord::Began { at: written_at(record)? }),
        "assistant" if message["model"] != "<synthetic>" && message["usage"].is_object() => {
            let usage = Bill::of(Provider::Anthropic, message).usage();
            Some(CountedRecord::Answered { id: text(&message["id"])?, model: text(&message["model"]), usage })
        }
        "system" if record["subtype"] == "turn_duration" => {
            Some(CountedRecord::Completed { id: text(&record["uuid"]), at: written_at(record)? })
        }
        _ => None,
    }
}

fn find_transcripts(environment: &Environment, folders: &[PathBuf], deadline: Instant) -> Vec<FoundTranscript> {
    let projects = entries(&projects_folder(environment));
    let mut held = Vec::new();
    for folder in folders {
        let name = project_name(folder);
        let matches_folder = |project: &&PathBuf| {
            let found = project.file_name().and_then(|found| found.to_str()).unwrap_or_default();
            if name.len() > MAX_NAME { found.starts_with(&name[..MAX_NAME]) } else { found == name }
        };
        let files =
            projects.iter().filter(matches_folder).flat_map(|project| entries(project)).filter(|file| is_jsonl(file));
        // `a.b` and `a/b` give the same project name, so the transcript has to name the folder too.
        let ours = files.take_while(|_| Instant::now() < deadline).filter(|file| began_in(file, folder));
        held.extend(ours.map(|transcript| FoundTranscript { folder: folder.clone(), transcript }));
    }
    held
}

fn projects_folder(environment: &Environment) -> PathBuf {
    super::HOME.in_environment(environment).join("projects")
}

fn transcript_path(environment: &Environment, folder: &Path, id: &str) -> PathBuf {
    let mut name = project_name(&folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
    name.truncate(MAX_NAME);
    projects_folder(environment).join(name).join(format!("{id}.jsonl"))
}

fn project_name(folder: &Path) -> String {
    let plain = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    folder.to_string_lossy().encode_utf16().map(plain).collect()
}

fn began_in(transcript: &Path, folder: &Path) -> bool {
    let first = history::first_record(transcript, &["\"cwd\""]).ok().flatten();
    first.is_some_and(|record| record["cwd"].as_str().is_some_and(|cwd| Path::new(cwd) == folder))
}
