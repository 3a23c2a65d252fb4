//! How an adapter says what it has learnt from an engine's signals.

use std::time::Duration;

use rove_proto::pb::{self, Signal, State};
use rove_proto::{Result, time};
use serde_json::{Value, json};

use super::failure::{Failure, FailureKind};
use crate::model::{Activity, Bookmark, Conversation, Run, RunPhase, Tab};
use crate::store::Tx;
use crate::supervision::Sign;

/// Follows one run of an engine.
pub(crate) trait Tracker: Send + Sync {
    /// Called when the session prints or changes, and a few times after it falls quiet. May block.
    fn look(&mut self, glimpse: &Glimpse, reading: &mut Reading);
}

/// A session at one moment.
pub(crate) struct Glimpse {
    pub run: Run,
    pub info: pb::SessionInfo,
    /// Those that no earlier glimpse held.
    pub hooks: Vec<pb::HookEvent>,
    /// The ids of the conversations that other engines in its folder are in, if it has to pick its own.
    pub taken: Vec<String>,
}

/// What a look found, on top of what was known.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reading {
    pub bookmark: Bookmark,
    pub conversation: Option<Conversation>,
    pub phase: Option<RunPhase>,
    pub prompts_taken: u64,
    pub composer_dirty: Option<bool>,
    pub at_menu: Option<bool>,
    /// Look again after this long, even if nothing prints.
    pub again_in: Option<Duration>,
    known: Option<Activity>,
    transitions: Vec<Activity>,
    signs: Vec<Sign>,
}

impl Reading {
    pub(crate) fn of(tab: &Tab) -> Self {
        Self {
            bookmark: tab.run.as_ref().map(|run| run.bookmark.clone()).unwrap_or_default(),
            conversation: tab.conversation.clone(),
            known: tab.activity.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn activity(&self) -> Option<&Activity> {
        self.transitions.last().or(self.known.as_ref())
    }

    pub(crate) fn state(&self) -> Option<State> {
        self.activity().map(|activity| activity.state)
    }

    pub(crate) fn source(&self) -> Option<Signal> {
        self.activity().map(|activity| activity.source)
    }

    pub(crate) fn enter(&mut self, state: State, source: Signal) {
        self.enter_at(time::now(), state, source, None);
    }

    pub(crate) fn enter_at(&mut self, at: i64, state: State, source: Signal, detail: Option<Value>) {
        let next = Activity { state, at, source, detail };
        // A tracker may read the same state off one signal after another, but each report is a new event.
        if self.state() != Some(state) || source == Signal::Report {
            self.signs.push(Sign::Entered(next.clone()));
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
    pub(crate) fn become_ready(&mut self, run: &Run, source: Signal) {
        if run.phase == RunPhase::Starting && self.phase.is_none() {
            self.phase = Some(RunPhase::Ready);
            match run.prompted {
                true => self.enter(State::Running, Signal::Launch),
                false => self.enter(State::Idle, source),
            }
        }
    }

    /// Says which jobs go on in the background. They show in the activity of an engine that is not in a turn.
    pub(crate) fn show_jobs(&mut self, jobs: Vec<String>) {
        let Some(now) = self.activity().filter(|now| !now.is_mid_turn() && now.jobs() != jobs) else { return };
        let next = now.clone().with_jobs(jobs);
        self.transitions.push(next);
    }

    pub(crate) fn take_prompt(&mut self) {
        self.prompts_taken += 1;
        self.composer_dirty = Some(false);
        self.signs.push(Sign::TookPrompt);
    }

    pub(crate) fn end_session(&mut self, at: i64) {
        self.signs.push(Sign::SessionEnded { at });
    }

    /// Whether there is more to save than a later place in signals that said nothing.
    pub(crate) fn is_news_to(&self, tab: &Tab) -> bool {
        let Some(run) = &tab.run else { return true };
        !self.transitions.is_empty()
            || self.prompts_taken > 0
            || self.at_menu.is_some_and(|at_menu| at_menu != run.at_menu)
            || self.phase.is_some_and(|phase| phase > run.phase)
            || self.conversation != tab.conversation
            || self.bookmark.stopping_since != run.bookmark.stopping_since
    }

    /// Saves the transitions and the counts. The bookmark and the conversation are the observer's to save.
    pub(crate) fn save(self, tx: &mut Tx<'_>, mut tab: Tab) -> Result<()> {
        let run = tab.run.as_ref().map_or("", |run| &run.generation);
        tx.supervise(&tab.key.task, |supervision| {
            if self.prompts_taken > 0 && tab.prompted_at.is_some() {
                supervision.observe_sent_prompt();
            }
            self.signs.iter().for_each(|sign| supervision.observe(&tab.key.tab, run, sign));
            if let Some(last) = self.transitions.last() {
                supervision.observe_jobs(run, last);
            }
        })?;
        // A turn that fails or is interrupted does not go on to a prompt that was waiting in the engine.
        let is_cut_short = |next: &Activity| match next.state {
            State::Idle => self.known.as_ref().is_some_and(Activity::is_mid_turn),
            state => matches!(state, State::Error | State::RateLimited | State::Dead),
        };
        if self.prompts_taken > 0 || self.transitions.iter().any(is_cut_short) {
            tab.prompted_at = None;
        }
        for activity in self.transitions {
            tx.transition(&mut tab, activity)?;
        }
        if let Some(run) = &mut tab.run {
            run.phase = run.phase.max(self.phase.unwrap_or(run.phase));
            run.prompts_taken += self.prompts_taken;
            run.at_menu = self.at_menu.unwrap_or(run.at_menu);
            run.composer_dirty = self.composer_dirty.unwrap_or(run.composer_dirty);
        }
        tx.put_tab(tab)
    }

    #[cfg(test)]
    pub(crate) fn states(&self) -> Vec<State> {
        self.transitions.iter().map(|activity| activity.state).collect()
    }
}
