//! Reads the turns in Codex's rollouts, and finds where Codex keeps the rollouts.

use std::time::Instant;

use rove_proto::pb::TokenUsage;

use crate::adapters::prelude::*;
use crate::records::{CountedRecord, FoundTranscript, Records, entries, is_jsonl, text, written_at};

pub(super) static RECORDS: Records = Records {
    needles: &["\"task_started\"", "\"token_usage_record\"", "\"task_complete\""],
    mark,
    find_transcripts,
    transcript_path,
};

fn mark(record: &Value) -> Option<CountedRecord> {
    let payload = &record["payload"];
    match (record["type"].as_str()?, payload["type"].as_str()) {
        ("event_msg", Some("task_started")) => Some(CountedRecord::Began { at: written_at(record)? }),
        ("event_msg", Some("task_complete")) if payload["error"].is_null() => {
            Some(CountedRecord::Completed { id: text(&payload["turn_id"]), at: written_at(record)? })
        }
        // The `token_count` events repeat these numbers, and are ignored.
        ("token_usage_record", _) => {
            let count = |name| payload["usage"][name].as_u64().unwrap_or(0);
            let (read, written) = (count("cached_input_tokens"), count("cache_write_input_tokens"));
            let usage = TokenUsage {
                input_tokens: count("input_tokens").saturating_sub(read).saturating_sub(written),
                output_tokens: count("output_tokens"),
                cache_read_tokens: read,
                cache_creation_tokens: written,
                ..Default::default()
            };
            Some(CountedRecord::Answered { id: text(&payload["response_id"])?, model: text(&payload["model"]), usage })
        }
        _ => None,
    }
}

/// The files under `sessions`, which has folders by year, month and day. The newest come first.
fn rollouts(sessions: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let below = |folder: PathBuf| entries(&folder);
    entries(sessions).into_iter().flat_map(below).flat_map(below).flat_map(below)
}

fn find_transcripts(environment: &Environment, folders: &[PathBuf], deadline: Instant) -> Vec<FoundTranscript> {
    let rollouts = rollouts(&super::config::home(environment).join("sessions"));
    let held = |transcript: PathBuf| {
        let header = history::first_record(&transcript, &["\"session_meta\""]).ok()??;
        // The source of a subagent's rollout is an object.
        let cwd = header["payload"]["cwd"].as_str().filter(|_| header["payload"]["source"].is_string())?;
        Some(FoundTranscript { folder: folders.iter().find(|folder| *folder == Path::new(cwd))?.clone(), transcript })
    };
    rollouts.take_while(|_| Instant::now() < deadline).filter(|file| is_jsonl(file)).filter_map(held).collect()
}

/// Codex remembers the path of each rollout, so a rollout that moves back here gets its old path.
fn transcript_path(environment: &Environment, _: &Path, id: &str) -> PathBuf {
    let sessions = super::config::home(environment).join("sessions");
    let ending = format!("-{id}.jsonl");

    let fresh = jiff::Timestamp::now().strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S").to_string() + &ending;
    rollouts(&sessions).find(|file| file.to_string_lossy().ends_with(&ending)).unwrap_or_else(|| sessions.join(fresh))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_tokens_are_not_counted_as_input_too() {
        let usage = json!({"input_tokens": 100, "cached_input_tokens": 20, "output_tokens": 7});
        let record = json!({"type": "token_usage_record", "payload": {"response_id": "r", "usage": usage}});
        let usage = TokenUsage { input_tokens: 80, output_tokens: 7, cache_read_tokens: 20, ..Default::default() };
        assert_eq!(mark(&record), Some(CountedRecord::Answered { id: "r".into(), model: None, usage }));
    }
}
