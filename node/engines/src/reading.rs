//! How a tracker reports what it has learned from an engine's signals.

use rove_proto::pb::{Signal, State};
use rove_runtime::prelude::*;

use super::failure::{Failure, FailureKind};
use super::{Activity, Bookmark, Conversation, Run, RunPhase};

/// Follows one run of an engine.
pub trait Tracker: Send + Sync {
    /// Called when the session prints or changes, and a few times after it falls quiet. May block.
    fn look(&mut self, snapshot: &SessionSnapshot, reading: &mut Reading);
}

pub struct SessionSnapshot {
    pub run: Run,
    pub info: pb::SessionInfo,
    /// The hook events that no earlier snapshot had.
    pub hooks: Vec<pb::HookEvent>,
    /// The conversation ids of other engines in the same folder, for a tracker that has to pick its own.
    pub taken: Vec<String>,
}

/// What a tracker found in one snapshot, on top of what was known before.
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
    /// The activity before this snapshot.
    pub known: Option<Activity>,
    pub transitions: Vec<Activity>,
    pub events: Vec<EngineEvent>,
}

impl Reading {
    /// A reading that adds nothing to what is known.
    pub fn from_known(run: Option<&Run>, conversation: Option<Conversation>, known: Option<Activity>) -> Self {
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
            self.events.push(EngineEvent::Entered(next.clone()));
        }
        if self.activity().is_none_or(|now| (now.state, now.source, &now.detail) != (state, source, &next.detail)) {
            self.transitions.push(next);
        }
    }

    /// Records a failed turn, with the time that its rate limit resets if that is known.
    pub(super) fn fail(&mut self, at: i64, source: Signal, failure: &Failure) {
        self.bookmark.stopping_since = None;
        let state = if failure.kind == FailureKind::RateLimit { State::RateLimited } else { State::Error };
        let mut detail = json!({"failure": failure.kind, "note": failure.note});
        if let Some(resets_at) = failure.resets_at.filter(|_| state == State::RateLimited) {
            detail["resetsAt"] = resets_at.into();
        }
        self.enter_at(at, state, source, Some(detail));
    }

    /// Records that the engine takes input. It is idle unless its arguments hold a prompt.
    pub fn become_ready(&mut self, run: &Run, source: Signal) {
        if run.phase == RunPhase::Starting && self.phase.is_none() {
            self.phase = Some(RunPhase::Ready);
            if run.prompted {
                self.enter(State::Running, Signal::Launch);
            } else if self.state() != Some(State::TurnComplete) {
                // An engine that wakes keeps the finished turn that it fell asleep with.
                self.enter(State::Idle, source);
            }
        }
    }

    /// Records the background jobs. They show only in the activity of an engine that is not in a turn.
    pub fn show_jobs(&mut self, jobs: Vec<String>) {
        let Some(now) = self.activity().filter(|now| !now.is_mid_turn() && now.jobs() != jobs) else { return };
        let next = now.clone().with_jobs(jobs);
        self.transitions.push(next);
    }

    pub fn take_prompt(&mut self) {
        self.prompts_taken += 1;
        self.composer_dirty = Some(false);
        self.events.push(EngineEvent::TookPrompt);
    }

    #[cfg(test)]
    pub fn states(&self) -> Vec<State> {
        self.transitions.iter().map(|activity| activity.state).collect()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum EngineEvent {
    TookPrompt,
    Entered(Activity),
    SessionEnded { at: i64 },
}
