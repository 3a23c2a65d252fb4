//! Follows Claude Code's state through its hooks. No hook reports an interrupt or an approval, so the status file is
//! checked too.

use rove_os::sandbox::{self, SandboxDir};

use crate::adapters::prelude::*;
use crate::failure::FailureKind;
use crate::{Activity, Conversation, Protocol, Run};

pub(super) const HOOKS: [&str; 6] =
    ["SessionStart", "UserPromptSubmit", "PermissionRequest", "PostToolUse", "Stop", "StopFailure"];

/// Hooks and the status file are written at slightly different times. The file wins once it has disagreed this long.
const DISAGREEMENT_MS: i64 = 700;
/// The file also reads idle while a prompt given as an argument waits for start-up to finish.
const LAUNCH_DISAGREEMENT_MS: i64 = 20_000;
/// The last reply may reach the transcript after the Stop hook has run.
const TRANSCRIPT_LAG_MS: i64 = 1_000;
const MAX_JOB_CHARS: usize = 200;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct ClaudeTracker {
    /// The state that the status file shows while it disagrees with the hooks, and since when.
    disagreement: Option<(State, i64)>,
    /// The background jobs that the last Stop hook listed.
    jobs: Vec<BackgroundJob>,
    jobs_ended_at: Option<i64>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct BackgroundJob {
    r#type: String,
    status: String,
    description: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Hook {
    hook_event_name: String,
    session_id: String,
    transcript_path: Option<std::path::PathBuf>,
    source: String,
    error: String,
    last_assistant_message: String,
    tool_name: String,
    background_tasks: Vec<BackgroundJob>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ClaudeStatus {
    Busy,
    Waiting,
    /// No turn is running, but a command that a turn started is.
    Shell,
    #[serde(other)]
    AtRest,
}

#[derive(Deserialize)]
struct StatusFile {
    status: ClaudeStatus,
}

impl Tracker for ClaudeTracker {
    fn look(&mut self, SessionSnapshot { run, info, hooks, .. }: &SessionSnapshot, reading: &mut Reading) {
        for event in hooks {
            self.disagreement = None;
            read_hook(event, run, &mut self.jobs, reading);
        }
        let in_engine = info.stage() == pb::Stage::Engine;
        let status =
            reading.bookmark.engine_pid.or(info.pid).filter(|_| in_engine).and_then(|pid| read_status(run, pid));
        let shown = reading.activity().map(Activity::jobs).unwrap_or_default();
        self.follow_turn(run, in_engine, status, reading);
        let jobs = if in_engine { self.running_jobs(status, shown, reading) } else { Vec::new() };
        reading.show_jobs(jobs);
    }
}

impl ClaudeTracker {
    fn follow_turn(&mut self, run: &Run, in_engine: bool, status: Option<ClaudeStatus>, reading: &mut Reading) {
        if let Some(stopped) = reading.bookmark.stopping_since {
            // Still busy after Stop: a queued prompt, or the user's own Stop hook, is keeping the turn going.
            let lagging = in_engine && time::age(stopped, time::now()) < TRANSCRIPT_LAG_MS;
            let at_rest = status.is_none_or(|status| matches!(status, ClaudeStatus::AtRest | ClaudeStatus::Shell));
            if at_rest && (!lagging || transcript_is_complete(reading)) {
                return signals::complete_turn(reading, Signal::Hook);
            }
            reading.again_in = lagging.then_some(POLL_INTERVAL);
            if at_rest {
                return;
            }
        }
        if let Some(status) = status {
            // With hooks turned off in the user's settings, the file is the only sign of life.
            reading.become_ready(run, Signal::StatusFile);
            self.cross_check(status, reading);
        }
    }

    /// The status file tells whether a command runs, and the hook names it. `shown` has the names after a restart.
    fn running_jobs(&mut self, status: Option<ClaudeStatus>, shown: Vec<String>, reading: &mut Reading) -> Vec<String> {
        let has_command = status == Some(ClaudeStatus::Shell);
        self.jobs.retain(|job| job.r#type != "shell" || status != Some(ClaudeStatus::AtRest));
        let jobs: Vec<_> = self.jobs.iter().map(|job| job.description.chars().take(MAX_JOB_CHARS).collect()).collect();
        if !jobs.is_empty() || has_command {
            self.jobs_ended_at = None;
            let names = [jobs, shown].into_iter().find(|names| !names.is_empty());
            return names.unwrap_or_else(|| vec!["a shell command".to_owned()]);
        }
        // The end of a job begins a new turn, so the engine must not look idle in between.
        if !shown.is_empty()
            && time::age(*self.jobs_ended_at.get_or_insert_with(time::now), time::now()) < DISAGREEMENT_MS
        {
            reading.again_in = reading.again_in.or(Some(POLL_INTERVAL * 2));
            return shown;
        }
        Vec::new()
    }

    fn cross_check(&mut self, status: ClaudeStatus, reading: &mut Reading) {
        let is_mid_turn = !signals::is_at_rest(reading);
        let (implied, time_limit) = match status {
            // No delay, because a paste into a menu can approve something.
            ClaudeStatus::Waiting => (State::PermissionNeeded, 0),
            ClaudeStatus::Busy => (State::Running, DISAGREEMENT_MS),
            _ if reading.source() == Some(Signal::Launch) => (State::Idle, LAUNCH_DISAGREEMENT_MS),
            _ if is_mid_turn || reading.state().is_none() => (State::Idle, DISAGREEMENT_MS),
            ClaudeStatus::AtRest | ClaudeStatus::Shell => return self.disagreement = None,
        };
        if reading.state() == Some(implied) || reading.source() == Some(Signal::Screen) {
            return self.disagreement = None;
        }
        let now = time::now();
        let since = self.disagreement.filter(|(state, _)| *state == implied).map_or(now, |(_, since)| since);
        self.disagreement = Some((implied, since));
        if now - since < time_limit {
            reading.again_in = Some(POLL_INTERVAL * 2);
            return;
        }
        reading.enter_at(since, implied, Signal::StatusFile, None);
        if implied == State::Idle && is_mid_turn {
            reading.composer_dirty = Some(true);
        }
    }
}

fn read_hook(event: &pb::HookEvent, run: &Run, jobs: &mut Vec<BackgroundJob>, reading: &mut Reading) {
    let Ok(hook) = serde_json::from_str::<Hook>(&event.payload) else { return };
    if !signals::is_own_hook(event, reading) {
        return;
    }
    if !hook.session_id.is_empty() {
        let (id, transcript) = (hook.session_id, hook.transcript_path);
        reading.conversation = Some(Conversation { id, protocol: Protocol::Claude, transcript });
    }
    reading.become_ready(run, Signal::Hook);

    let enter = |reading: &mut Reading, state, detail| {
        reading.bookmark.stopping_since = None;
        reading.enter_at(event.at, state, Signal::Hook, detail);
    };
    match hook.hook_event_name.as_str() {
        "SessionStart" if hook.source == "clear" => {
            jobs.clear();
            enter(reading, State::Idle, None);
        }
        "UserPromptSubmit" => {
            signals::complete_turn(reading, Signal::Hook);
            reading.take_prompt();
            enter(reading, State::Running, None);
        }
        "PermissionRequest" => {
            enter(reading, State::PermissionNeeded, Some(json!({"waiting": "permission", "note": hook.tool_name})));
        }
        "PostToolUse" if reading.state() == Some(State::PermissionNeeded) => enter(reading, State::Running, None),
        "Stop" => {
            reading.bookmark.stopping_since = Some(event.at);
            *jobs = hook.background_tasks;
            jobs.retain(|job| job.status == "running");
        }
        "StopFailure" => {
            let mut failure = Failure::of(None, &hook.last_assistant_message);
            failure.kind = match hook.error.as_str() {
                "rate_limit" => FailureKind::RateLimit,
                "authentication_failed" => FailureKind::Auth,
                "billing_error" => FailureKind::Billing,
                "server_error" => FailureKind::Transient,
                _ => failure.kind,
            };
            if failure.kind == FailureKind::RateLimit {
                failure.resets_at = reset_time(event.at, reading);
            }
            reading.fail(event.at, Signal::Hook, &failure);
        }
        _ => {}
    }
}

/// When the rate limit resets. Only the transcript has that, and it may be written after the hook has run.
fn reset_time(failed_at: i64, reading: &Reading) -> Option<i64> {
    let file = signals::transcript(reading)?;
    let turn_began = reading.activity().map_or(0, |activity| activity.at);
    loop {
        let last = history::last_record(file, &["isApiErrorMessage"], |record| record["isApiErrorMessage"] == true);
        match last.ok().flatten().filter(|record| signals::written_at(record) >= Some(turn_began)) {
            Some(record) => return record["quotaLimits"]["resetsAt"].as_i64()?.checked_mul(1000),
            None if (0..TRANSCRIPT_LAG_MS).contains(&(time::now() - failed_at)) => std::thread::sleep(POLL_INTERVAL),
            None => return None,
        }
    }
}

fn read_status(run: &Run, pid: u32) -> Option<ClaudeStatus> {
    let pid = if SandboxDir::of(&run.engine_home).is_some() { sandbox::inner_pid(pid)? } else { pid };
    let text = sandbox::read(&run.engine_home.join(format!("sessions/{pid}.json")), 1 << 20).ok()?;
    serde_json::from_slice::<StatusFile>(&text).ok().map(|file| file.status)
}

/// Whether the record that closes a turn follows the last message.
fn transcript_is_complete(reading: &Reading) -> bool {
    let Some(file) = signals::transcript(reading) else {
        return true;
    };
    let closes_turn = |record: &serde_json::Value| record["subtype"] == "turn_duration";
    let last = history::last_record(file, &["turn_duration", "\"role\""], |record| {
        closes_turn(record) || record["type"] == "user" || record["type"] == "assistant"
    });
    // A transcript that ends before this turn began looks complete too, so the time has to fit.
    let turn_began = reading.activity().map_or(0, |activity| activity.at);
    last.ok().flatten().is_some_and(|last| closes_turn(&last) && signals::written_at(&last) >= Some(turn_began))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(name: &str, session: &str, ancestors: &[(u32, &str)]) -> pb::HookEvent {
        let process = |&(pid, name): &(u32, &str)| pb::Process { pid, name: name.into(), argv: vec![] };
        let payload = json!({"hook_event_name": name, "session_id": session, "error": "rate_limit"}).to_string();
        pb::HookEvent {
            number: 0,
            at: 1,
            payload,
            ancestors: ancestors.iter().map(process).collect(),
            announcement: None,
        }
    }

    fn read(hooks: Vec<pb::HookEvent>) -> Reading {
        let run = Run::sample(Protocol::Claude);
        let mut reading = Reading::default();
        ClaudeTracker::default()
            .look(&SessionSnapshot { run, info: Default::default(), hooks, taken: Vec::new() }, &mut reading);
        reading
    }

    const OWN: &[(u32, &str)] = &[(11, "sh"), (10, "claude")];

    #[test]
    fn hooks_that_piled_up_give_every_transition_in_order() {
        let names = ["SessionStart", "UserPromptSubmit", "Stop", "UserPromptSubmit", "StopFailure"];
        let reading = read(names.map(|name| hook(name, "a", OWN)).into());
        assert_eq!(
            reading.states(),
            [State::Idle, State::Running, State::TurnComplete, State::Running, State::RateLimited]
        );
        assert_eq!(reading.prompts_taken, 2);
    }

    #[test]
    fn a_nested_agent_changes_neither_the_state_nor_the_conversation() {
        let nested = &[(31, "sh"), (30, "claude"), (20, "bash"), (10, "claude")];
        let reading = read(vec![
            hook("UserPromptSubmit", "own", OWN),
            hook("SessionStart", "b", nested),
            hook("Stop", "b", nested),
        ]);
        assert_eq!(reading.state(), Some(State::Running));
        assert_eq!(reading.conversation.unwrap().id, "own");
    }
}
