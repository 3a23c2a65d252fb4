//! What an engine is busy with, according to its signals. `session::rest` also looks at its terminal.

use rove_engines::RunPhase;
use rove_proto::pb::State;
use rove_proto::time;

use crate::model::{Tab, TabKind};

/// How long an engine may take to begin the turn for a prompt.
const TURN_START_MS: i64 = 10_000;
/// The same limit for an engine that has given no signal yet, and may never give one.
const SILENT_TURN_START_MS: i64 = 5_000;

#[derive(Debug, Clone, PartialEq, Eq, derive_more::Display)]
pub(crate) enum Busy {
    #[display("waits at a dialog")]
    Dialog,
    #[display("is in the middle of a turn")]
    Turn,
    /// The engine has been given a prompt, and has not begun the turn yet.
    #[display("has just been given a prompt")]
    Prompted,
    /// Like `Prompted`, for an engine that may never signal the start of a turn.
    #[display("{}", Self::Prompted)]
    PromptedSilently,
    /// Background jobs, which would end with the engine.
    #[display("has a job running in the background: {}", _0.join(", "))]
    Jobs(Vec<String>),
}

impl Busy {
    pub(crate) fn of(tab: &Tab, now: i64) -> Option<Self> {
        // An engine that was stopped keeps the state that it was last seen in.
        if tab.kind == TabKind::Engine && tab.run.as_ref().is_some_and(|run| run.phase == RunPhase::Closed) {
            return None;
        }
        if tab.state() == Some(State::PermissionNeeded) || tab.is_at_menu() {
            return Some(Self::Dialog);
        }
        if tab.state() == Some(State::Running) {
            return Some(Self::Turn);
        }
        let run = tab.run.as_ref().filter(|_| tab.has_engine())?;
        let awaits_first = run.prompted && run.prompts_taken == 0 && matches!(tab.state(), None | Some(State::Idle));
        let prompted_at = tab.prompted_at.or(awaits_first.then_some(run.started_at));
        let is_within = |since: i64, limit: i64| time::age(since, now) < limit;
        match (&tab.activity, prompted_at) {
            (None, at) => at.filter(|at| is_within(*at, SILENT_TURN_START_MS)).map(|_| Self::PromptedSilently),
            // A prompt that arrived during a turn begins its own turn when that one ends.
            (Some(activity), Some(at)) if is_within(at.max(activity.at), TURN_START_MS) => Some(Self::Prompted),
            (Some(activity), _) => Some(activity.jobs()).filter(|jobs| !jobs.is_empty()).map(Self::Jobs),
        }
    }

    /// Why the tab cannot start a turn for a new prompt. Background jobs do not count.
    pub(crate) fn for_a_prompt(tab: &Tab, now: i64) -> Option<Self> {
        Self::of(tab, now).filter(|busy| matches!(busy, Self::Dialog | Self::Turn | Self::Prompted))
    }
}

/// Completes a sentence that begins with "the task T".
#[cfg(test)]
mod tests {
    use rove_proto::pb::Signal;

    use super::*;
    use crate::model::TabKey;
    use rove_engines::{Activity, Protocol, Run};

    fn tab(state: Option<State>, at: i64) -> Tab {
        let run = Some(Run { phase: RunPhase::Ready, ..Run::sample(Protocol::Generic) });
        let activity = state.map(|state| Activity { state, at, source: Signal::Report, detail: None });
        Tab { run, activity, ..Tab::new(TabKey { task: "t".into(), tab: "tab-1".into() }) }
    }

    #[test]
    fn a_prompt_counts_until_its_turn_is_overdue() {
        let prompted = |state, at| Tab { prompted_at: Some(100), ..tab(state, at) };
        let over = Some(State::TurnComplete);
        for (tab, now, busy) in [
            (tab(over, 0), 100, None),
            (prompted(over, 0), 100 + TURN_START_MS - 1, Some(Busy::Prompted)),
            (prompted(over, 0), 100 + TURN_START_MS, None),
            (prompted(over, 60_000), 60_001, Some(Busy::Prompted)),
            (prompted(None, 0), 101, Some(Busy::PromptedSilently)),
            (prompted(None, 0), 100 + SILENT_TURN_START_MS, None),
        ] {
            assert_eq!(Busy::of(&tab, now), busy, "{:?} at {now}", tab.activity);
        }
    }

    #[test]
    fn a_job_keeps_an_engine_from_rest_and_not_from_a_prompt() {
        let mut tab = tab(Some(State::TurnComplete), 0);
        tab.activity = tab.activity.map(|now| now.with_jobs(vec!["make".into()]));
        assert_eq!(Busy::of(&tab, 0), Some(Busy::Jobs(vec!["make".into()])));
        assert_eq!(Busy::for_a_prompt(&tab, 0), None);

        tab.run.as_mut().unwrap().phase = RunPhase::Closed;
        assert_eq!(Busy::of(&tab, 0), None);
    }
}
