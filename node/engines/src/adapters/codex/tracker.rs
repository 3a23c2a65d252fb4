//! Follows Codex's state. Turns come from its rollout file, and menus from its window title.

use std::io::{BufRead, BufReader, Read};

use rove_os::sweep::{basics, read_processes};
use sysinfo::{Pid, ProcessesToUpdate};

use crate::adapters::prelude::*;
use crate::failure::FailureKind;
use crate::{Conversation, Protocol, RunPhase};

const EVENTS: [&str; 4] = ["task_started", "task_complete", "turn_aborted", "UserMessage"];
const MAX_HEADER_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct CodexTracker {
    /// The process that Rove started and its descendants, nearest first, as they were when Codex came up.
    process_tree: Vec<u32>,
    /// Open rollouts that are not the conversation: those of subagents, and earlier conversations.
    skipped_rollouts: Vec<PathBuf>,
}

impl Tracker for CodexTracker {
    fn look(&mut self, SessionSnapshot { run, info, .. }: &SessionSnapshot, reading: &mut Reading) {
        let in_engine = info.stage() == pb::Stage::Engine;
        // Codex sets no title until it is past its sign-in and trust screens.
        if in_engine && !info.title.is_empty() {
            reading.become_ready(run, Signal::Title);
        }
        let is_up = in_engine && reading.phase.unwrap_or(run.phase) == RunPhase::Ready;
        let is_mid_turn = reading.state() == Some(State::Running) && reading.source() != Some(Signal::Launch);
        if let Some(pid) = info.pid.filter(|_| is_up && !is_mid_turn) {
            self.find_conversation(pid, reading);
        }

        signals::follow_transcript(run, &EVENTS, reading, read_event);

        match (in_engine && info.title.contains("Action Required"), reading.state(), reading.source()) {
            (true, Some(State::Running), _) => signals::open_dialog(time::now(), Signal::Title, None, reading),
            (false, Some(State::PermissionNeeded), Some(Signal::Title)) => reading.enter(State::Running, Signal::Title),
            _ => {}
        }
    }
}

impl CodexTracker {
    /// Codex cannot be told which id to use, but it keeps its rollout open for writing. `/new` opens another.
    fn find_conversation(&mut self, pid: u32, reading: &mut Reading) {
        if self.process_tree.is_empty() {
            self.process_tree = process_tree(pid);
        }
        // Only the nearest process with a rollout counts. One further down is an agent that Codex started.
        let open = self.process_tree.iter().map(|pid| open_rollouts(*pid)).find(|rollouts| !rollouts.is_empty());
        let current = reading.conversation.as_ref().and_then(|conversation| conversation.transcript.clone());
        let is_current =
            |rollout: &Path| current.as_ref().is_some_and(|current| current.file_name() == rollout.file_name());
        for rollout in open.unwrap_or_default() {
            if is_current(&rollout) || self.skipped_rollouts.contains(&rollout) {
                continue;
            }
            let Some(header) = read_header(&rollout) else { continue };
            match header["id"].as_str().filter(|_| header["source"].is_string()) {
                Some(id) => {
                    self.skipped_rollouts.extend(current.clone());
                    reading.conversation =
                        Some(Conversation { id: id.to_owned(), protocol: Protocol::Codex, transcript: Some(rollout) });
                    reading.bookmark.transcript = 0;
                }
                None => self.skipped_rollouts.push(rollout),
            }
        }
    }
}

fn process_tree(root: u32) -> Vec<u32> {
    let mut process_tree = vec![root];
    let Ok(system) = read_processes(ProcessesToUpdate::All, basics()) else { return process_tree };
    let mut next = 0;
    while let Some(parent) = process_tree.get(next).copied().map(Pid::from_u32) {
        let children = system.processes().values().filter(|process| process.parent() == Some(parent));
        process_tree.extend(children.map(|process| process.pid().as_u32()));
        next += 1;
    }
    process_tree
}

fn open_rollouts(pid: u32) -> Vec<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let is_rollout = |name: &str| name.starts_with("rollout-") && name.ends_with(".jsonl");
    // Codex also reads the rollouts of other sessions. The link's own mode tells how its file was opened.
    let is_for_writing =
        |descriptor: &fs::DirEntry| descriptor.metadata().is_ok_and(|link| !link.permissions().readonly());
    let files = descriptors.filter(is_for_writing).filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    let mut rollouts: Vec<_> =
        files.filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_rollout)).collect();
    // Their names begin with the time, so the newest is last.
    rollouts.sort();
    rollouts
}

fn read_header(rollout: &Path) -> Option<Value> {
    let line = BufReader::new(rove_os::sandbox::open(rollout).ok()?.take(MAX_HEADER_BYTES)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line).ok()?.get_mut("payload").map(Value::take)
}

fn read_event(record: &Value, at: i64, reading: &mut Reading) {
    let event = &record["payload"];
    if record["type"] != "event_msg" {
        return;
    }
    match (event["type"].as_str(), event["error"]["message"].as_str()) {
        (Some("task_started"), _) => reading.enter_at(at, State::Running, Signal::Transcript, None),
        (Some("item_completed"), _) if event["item"]["type"] == "UserMessage" => reading.take_prompt(),
        (Some("task_complete"), None) => reading.enter_at(at, State::TurnComplete, Signal::Transcript, None),
        (Some("task_complete"), Some(note)) => {
            let mut failure = failure(&event["error"]["codex_error_info"], note);
            if failure.kind == FailureKind::RateLimit {
                failure.resets_at = signals::transcript(reading).and_then(|rollout| reset_time(rollout, at));
            }
            reading.fail(at, Signal::Transcript, &failure);
        }
        (Some("turn_aborted"), _) => {
            reading.enter_at(at, State::Idle, Signal::Transcript, None);
            reading.composer_dirty = Some(true);
        }
        _ => {}
    }
}

fn failure(info: &Value, note: &str) -> Failure {
    let status = info.as_object().and_then(|info| info.values().next()?["http_status_code"].as_u64());
    let failure = Failure::of(status, note);
    let kind = match info.as_str() {
        // An API account that has run out of credit gets the same code as a plan's limit, which passes by itself.
        Some("usage_limit_exceeded") if note.starts_with("Quota exceeded") => FailureKind::Billing,
        Some("usage_limit_exceeded") => FailureKind::RateLimit,
        Some("unauthorized") => FailureKind::Auth,
        Some("internal_server_error" | "server_overloaded") => FailureKind::Transient,
        _ => failure.kind,
    };
    Failure { kind, ..failure }
}

/// When the last of the usage windows that were full at `failed_at` opens again.
fn reset_time(rollout: &Path, failed_at: i64) -> Option<i64> {
    let is_usage =
        |record: &Value| record["payload"]["rate_limits"].is_object() && signals::written_at(record) <= Some(failed_at);
    let usage = history::last_record(rollout, &["\"rate_limits\""], is_usage).ok()??;
    let windows = ["primary", "secondary"].map(|window| &usage["payload"]["rate_limits"][window]);
    let full = windows.into_iter().filter(|window| window["used_percent"].as_f64() >= Some(100.0));
    full.filter_map(|window| window["resets_at"].as_i64()?.checked_mul(1000)).max().filter(|at| *at > failed_at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_that_a_turn_ends_has_its_state() {
        let failed = |info| json!({"type": "task_complete", "error": {"message": "no", "codex_error_info": info}});
        for (payload, state) in [
            (json!({"type": "task_complete"}), State::TurnComplete),
            (json!({"type": "turn_aborted"}), State::Idle),
            (failed(json!("usage_limit_exceeded")), State::RateLimited),
            (failed(json!({"response_too_many_failed_attempts": {"http_status_code": 429}})), State::RateLimited),
            (failed(json!({"http_connection_failed": {"http_status_code": 401}})), State::Error),
            (failed(json!("internal_server_error")), State::Error),
        ] {
            let mut reading = Reading::default();
            read_event(&json!({"type": "event_msg", "payload": {"type": "task_started"}}), 0, &mut reading);
            read_event(&json!({"type": "event_msg", "payload": payload}), 0, &mut reading);
            assert_eq!(reading.states(), [State::Running, state]);
        }
    }
}
