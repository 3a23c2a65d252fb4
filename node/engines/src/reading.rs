//! How an adapter says what it has learnt from an engine's signals.

use std::time::Duration;

use rove_proto::pb::{self, Signal, State};
use rove_proto::time;
use serde_json::{Value, json};

use super::failure::{Failure, FailureKind};
use super::{Activity, Bookmark, Conversation, Run, RunPhase};

/// Follows one run of an engine.
pub trait Tracker: Send + Sync {
    /// Called when the session prints or changes, and a few times after it falls quiet. May block.
    fn look(&mut self, snapshot: &SessionSnapshot, reading: &mut Reading);
}

/// A session at one moment.
pub struct SessionSnapshot {
    pub run: Run,
    pub info: pb::SessionInfo,
    /// Those that no earlier glimpse held.
    pub hooks: Vec<pb::HookEvent>,
    /// The ids of the conversations that other engines in its folder are in, if it has to pick its own.
    pub taken: Vec<String>,
}

/// What a look found, on top of what was known.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub bookmark: Bookmark,
    pub conversation: Option<Conversation>,
    pub phase: Option<RunPhase>,
    pub prompts_taken: u64,
    pub composer_dirty: Option<bool>,
    pub at_menu: Option<bool>,
    /// Look again after this long, even if nothing prints.
    pub again_in: Option<Duration>,
    /// The activity from before the look.
    pub known: Option<Activity>,
    pub transitions: Vec<Activity>,
    pub signs: Vec<EngineEvent>,
}

impl Reading {
    /// A reading that adds nothing to what is known.
    pub fn on_top_of(run: Option<&Run>, conversation: Option<Conversation>, known: Option<Activity>) -> Self {
        Self {
            bookmark: run.map(|run| run.bookmark.clone()).unwrap_or_default(),
            conversation,
            known,
            ..Self::default()
        }
    }

    pub fn activity(&self) -> Option<&Activity> {
        self.transitions.last().or(self.known.as_ref())
    }

    pub fn state(&self) -> Option<State> {
        self.activity().map(|activity| activity.state)
    }

    pub fn source(&self) -> Option<Signal> {
        self.activity().map(|activity| activity.source)
    }

    pub fn enter(&mut self, state: State, source: Signal) {
        self.enter_at(time::now(), state, source, None);
    }

    pub fn enter_at(&mut self, at: i64, state: State, source: Signal, detail: Option<Value>) {
        let next = Activity { state, at, source, detail };
        // A tracker may read the same state off one signal after another, but each report is a new event.
        if self.state() != Some(state) || source == Signal::Report {
            self.signs.push(EngineEvent::Entered(next.clone()));
        }
        if self.activity().is_none_or(|now| (now.state, now.source, &now.detail) != (state, source, &next.detail)) {
            self.transitions.push(next);
        }
    }

    /// A failed turn. `failure` is `rate_limit`, `auth`, `billing`, `transient` or `other`.
    pub(crate) fn fail_at(&mut self, at: i64, source: Signal, failure: &str, note: &str) {
        let state = if failure == "rate_limit" { State::RateLimited } else { State::Error };
        self.enter_at(at, state, source, Some(json!({"failure": failure, "note": note})));
    }

    /// A failed turn, with the time that its limit resets if that is known.
    pub(super) fn fail(&mut self, at: i64, source: Signal, failure: &Failure) {
        self.bookmark.stopping_since = None;
        match failure.resets_at.filter(|_| failure.kind == FailureKind::RateLimit) {
            Some(resets_at) => {
                let detail = json!({"failure": failure.kind.name(), "note": failure.note, "resetsAt": resets_at});
                self.enter_at(at, State::RateLimited, source, Some(detail));
            }
            None => self.fail_at(at, source, failure.kind.name(), &failure.note),
        }
    }

    /// The engine takes input. It is at rest unless its arguments hold a prompt.
    pub fn become_ready(&mut self, run: &Run, source: Signal) {
        if run.phase == RunPhase::Starting && self.phase.is_none() {
            self.phase = Some(RunPhase::Ready);
            match run.prompted {
                true => self.enter(State::Running, Signal::Launch),
                false => self.enter(State::Idle, source),
            }
        }
    }

    /// Says which jobs go on in the background. They show in the activity of an engine that is not in a turn.
    pub fn show_jobs(&mut self, jobs: Vec<String>) {
        let Some(now) = self.activity().filter(|now| !now.is_mid_turn() && now.jobs() != jobs) else { return };
        let next = now.clone().with_jobs(jobs);
        self.transitions.push(next);
    }

    pub fn take_prompt(&mut self) {
        self.prompts_taken += 1;
        self.composer_dirty = Some(false);
        self.signs.push(EngineEvent::TookPrompt);
    }

    pub(crate) fn end_session(&mut self, at: i64) {
        self.signs.push(EngineEvent::SessionEnded { at });
    }

    #[cfg(test)]
    pub fn states(&self) -> Vec<State> {
        self.transitions.iter().map(|activity| activity.state).collect()
    }
}

/// What an engine signals, in the order that it does.
#[derive(Debug, Clone, PartialEq)]
pub enum EngineEvent {
    TookPrompt,
    Entered(Activity),
    SessionEnded { at: i64 },
}
