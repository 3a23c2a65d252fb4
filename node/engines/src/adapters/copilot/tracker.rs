//! Follows Copilot's state through its event log. Hooks only name the conversation, and add their own events to the
//! log.

use super::messages::is_from_subagent;
use crate::Run;
use crate::adapters::prelude::*;
use crate::history::last_record;

pub(super) const HOOKS: [&str; 2] = ["sessionStart", "agentStop"];

const EVENTS: [&str; 7] = [
    "\"user.message\"",
    "\"assistant.turn_start\"",
    "\"assistant.message\"",
    "\"permission.",
    "\"agentStop\"",
    "\"abort\"",
    "\"session.error\"",
];
/// With hooks turned off, a reply that calls no tool ends the turn if nothing has followed it for this long.
const END_WITHOUT_HOOK_MS: i64 = 3_000;
/// When interrupted before the model's first word, Copilot cuts the turn from its log and then puts the prompt back
/// into its composer. Each step is given this long before Copilot counts as idle.
const RETRACTION_MS: i64 = 1_000;

pub(super) fn transcript_of(engine_home: &Path, id: &str) -> PathBuf {
    engine_home.join("session-state").join(id).join("events.jsonl")
}

#[derive(Default)]
pub(super) struct CopilotTracker {
    /// The time of the latest sign of an interrupt that has not finished.
    aborted_at: Option<i64>,
    /// The timestamp of a prompt that the model has not answered yet.
    unanswered: Option<Value>,
}

impl Tracker for CopilotTracker {
    fn look(&mut self, SessionSnapshot { run, hooks, .. }: &SessionSnapshot, reading: &mut Reading) {
        let read_before = reading.bookmark.transcript;
        self.follow(run, reading);
        if !signals::is_at_rest(reading) && (reading.bookmark.transcript < read_before || self.is_prompt_cut(reading)) {
            self.unanswered = None;
            self.aborted_at = Some(time::now());
        }
        for hook in hooks.iter().filter_map(|hook| serde_json::from_str::<Value>(&hook.payload).ok()) {
            let Some(id) = hook["sessionId"].as_str() else { continue };
            let file = transcript_of(&run.engine_home, id);
            // A subagent has an id, but no folder.
            if file.parent().is_some_and(Path::is_dir) {
                signals::switch_conversation(run, id, &file, reading);
                self.follow(run, reading);
            }
        }
        match self.aborted_at {
            Some(at) if time::age(at, time::now()) < RETRACTION_MS => {
                reading.again_in = Some(Duration::from_millis(100))
            }
            Some(_) => self.finish_interrupt(reading),
            None => signals::complete_turn_after(END_WITHOUT_HOOK_MS, reading),
        }
    }
}

impl CopilotTracker {
    fn follow(&mut self, run: &Run, reading: &mut Reading) {
        signals::follow_transcript(run, &EVENTS, reading, |event, at, reading| {
            match event["type"].as_str().filter(|_| !is_from_subagent(event)) {
                Some("abort") => self.aborted_at = Some(at),
                Some("user.message") => {
                    self.finish_interrupt(reading);
                    self.unanswered = Some(event["timestamp"].clone());
                }
                Some("assistant.turn_start") => self.finish_interrupt(reading),
                Some("assistant.message") => self.unanswered = None,
                _ => {}
            }
            read_event(run, event, at, reading);
        });
    }

    /// Whether the unanswered prompt was cut from the log. The length cannot tell, because the log may have grown
    /// again.
    fn is_prompt_cut(&self, reading: &Reading) -> bool {
        self.unanswered.as_ref().zip(signals::transcript(reading)).is_some_and(|(stamp, file)| {
            matches!(last_record(file, &["\"user.message\""], |event| event["timestamp"] == *stamp), Ok(None))
        })
    }

    fn finish_interrupt(&mut self, reading: &mut Reading) {
        if let Some(at) = self.aborted_at.take() {
            signals::interrupt_turn(at, Signal::Transcript, reading);
        }
    }
}

fn read_event(run: &Run, event: &Value, at: i64, reading: &mut Reading) {
    let (data, source) = (&event["data"], Signal::Transcript);
    match event["type"].as_str().unwrap_or_default() {
        "permission.requested" if data["resolvedByHook"] != true => {
            signals::open_dialog(at, source, data["permissionRequest"]["kind"].as_str(), reading);
        }
        "permission.completed" => signals::close_dialog(at, source, reading),
        _ if is_from_subagent(event) => {}
        "user.message" if data["source"].is_null() => signals::start_turn(run, at, source, reading),
        // Copilot calls each request to the model a turn. One starts without a prompt when a background command ends.
        "assistant.turn_start" => {
            reading.become_ready(run, source);
            reading.bookmark.stopping_since = None;
            reading.enter_at(at, State::Running, source, None);
        }
        "assistant.message" if !signals::is_at_rest(reading) => {
            let mut tools = message::items(&data["toolRequests"]).peekable();
            reading.bookmark.stopping_since = tools.peek().is_none().then_some(at);
            if tools.any(|tool| tool["name"] == "ask_user") {
                signals::open_dialog(at, source, Some("ask_user"), reading);
            }
        }
        "hook.end" if data["hookType"] == "agentStop" && !signals::is_at_rest(reading) => {
            reading.bookmark.stopping_since.get_or_insert(at);
            signals::complete_turn(reading, source);
        }
        "session.error" => {
            reading.become_ready(run, source);
            let failure = Failure::of(data["statusCode"].as_u64(), data["message"].as_str().unwrap_or_default());
            reading.fail(at, source, &failure);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Protocol;

    #[test]
    fn a_cut_turn_is_seen_even_if_the_log_is_longer_than_before() {
        let (file, run) = (tempfile::NamedTempFile::new().unwrap(), Run::sample(Protocol::Copilot));
        let (mut tracker, mut reading) = (CopilotTracker::default(), Reading::default());
        signals::switch_conversation(&run, "a", file.path(), &mut reading);
        let snapshot = SessionSnapshot { run, info: Default::default(), hooks: Vec::new(), taken: Vec::new() };
        let mut is_aborted_after = |event: Value| {
            std::fs::write(&file, format!("{event}\n")).unwrap();
            tracker.look(&snapshot, &mut reading);
            tracker.aborted_at.is_some()
        };
        assert!(!is_aborted_after(json!({"type": "user.message", "timestamp": "2026-01-01T00:00:00Z"})));
        assert!(is_aborted_after(json!({"type": "session.usage_checkpoint", "data": "x".repeat(200)})));
    }
}
