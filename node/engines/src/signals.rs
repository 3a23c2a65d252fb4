//! The steps that trackers share: following a transcript, checking who sent a hook, and starting and ending turns.

use rove_proto::pb::{Signal, State};
use rove_runtime::prelude::*;

use super::{Activity, Conversation, Reading, Run};
use crate::history;

pub(super) fn transcript(reading: &Reading) -> Option<&Path> {
    reading.conversation.as_ref()?.transcript.as_deref()
}

/// In epoch milliseconds.
pub(super) fn written_at(record: &Value) -> Option<i64> {
    record["time"].as_i64().or_else(|| crate::records::written_at(record))
}

/// Visits each new record of this run that contains one of the needles, along with its time.
pub(super) fn follow_transcript(
    run: &Run,
    needles: &[&str],
    reading: &mut Reading,
    mut each: impl FnMut(&Value, i64, &mut Reading),
) {
    let Some(file) = transcript(reading).map(Path::to_owned) else { return };
    let from = reading.bookmark.transcript;
    // A conversation that the engine has gone back to holds turns that were counted already.
    let counted = reading.activity().filter(|now| from == 0 && now.source == Signal::Transcript && is_at_rest(reading));
    let since = counted.map_or(run.started_at, |now| now.at + 1);
    let read = history::records_after(&file, from, needles, |record| {
        let at = written_at(&record).unwrap_or_else(time::now);
        if at >= since {
            each(&record, at, reading);
        }
    });
    reading.bookmark.transcript = read.unwrap_or(from);
}

pub(super) fn switch_conversation(run: &Run, id: &str, file: &Path, reading: &mut Reading) {
    if transcript(reading) != Some(file) {
        let transcript = Some(file.to_owned());
        reading.conversation = Some(Conversation { id: id.to_owned(), protocol: run.protocol, transcript });
        reading.bookmark.transcript = 0;
    }
}

/// Whether the tab's own engine sent a hook. An agent that the engine starts inherits the tab's variables, so only the
/// first process to call counts.
pub(super) fn is_own_hook(event: &pb::HookEvent, reading: &mut Reading) -> bool {
    let is_shell = |process: &&pb::Process| ["sh", "bash", "dash", "zsh"].contains(&process.name.as_str());
    let caller = event.ancestors.iter().find(|process| !is_shell(process)).or(event.ancestors.last()).map(|p| p.pid);
    reading.bookmark.engine_pid = reading.bookmark.engine_pid.or(caller);
    caller == reading.bookmark.engine_pid
}

pub(super) fn is_at_rest(reading: &Reading) -> bool {
    !reading.activity().is_some_and(Activity::is_mid_turn)
}

/// Records that the engine has taken a prompt. That also completes any turn that was ending.
pub(super) fn start_turn(run: &Run, at: i64, source: Signal, reading: &mut Reading) {
    reading.become_ready(run, source);
    complete_turn(reading, source);
    reading.take_prompt();
    reading.enter_at(at, State::Running, source, None);
}

pub(super) fn open_dialog(at: i64, source: Signal, note: Option<&str>, reading: &mut Reading) {
    let mut detail = json!({"waiting": "permission"});
    if let Some(note) = note {
        detail["note"] = note.into();
    }
    reading.enter_at(at, State::PermissionNeeded, source, Some(detail));
}

/// Records that a dialog has closed. If the answer ended the turn, the engine may have reported that first.
pub(super) fn close_dialog(at: i64, source: Signal, reading: &mut Reading) {
    if reading.state() == Some(State::PermissionNeeded) {
        reading.enter_at(at, State::Running, source, None);
    }
}

pub(super) fn abort_turn(at: i64, source: Signal, reading: &mut Reading) {
    reading.bookmark.stopping_since = None;
    reading.enter_at(at, State::Idle, source, None);
}

/// Records an interrupt, which may have put the prompt back into the composer.
pub(super) fn interrupt_turn(at: i64, source: Signal, reading: &mut Reading) {
    abort_turn(at, source, reading);
    reading.composer_dirty = Some(true);
}

/// Ends a turn that the engine has said is ending.
pub(super) fn complete_turn(reading: &mut Reading, source: Signal) {
    if let Some(at) = reading.bookmark.stopping_since.take() {
        reading.enter_at(at, State::TurnComplete, source, None);
    }
}

/// Ends such a turn once the transcript has shown nothing more of it for `grace_ms`.
pub(super) fn complete_turn_after(grace_ms: i64, reading: &mut Reading) {
    let Some(since) = reading.bookmark.stopping_since else { return };
    match u64::try_from(grace_ms - time::age(since, time::now())) {
        Ok(left) => reading.again_in = Some(Duration::from_millis(left + 1)),
        Err(_) => complete_turn(reading, Signal::Transcript),
    }
}
