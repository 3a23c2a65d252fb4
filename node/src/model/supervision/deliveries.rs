//! A task's deliveries: the prompts that asked for a report, and what became of each.
//!
//! Engines do not pair starts and stops. Two prompts may share one turn, and a turn may end that no prompt began. So
//! each prompt that an engine takes begins one delivery, and the end of a turn ends all that have begun.

#[cfg(test)]
mod tests;

use rove_engines::{Activity, EngineEvent};
use rove_proto::ids::DeliveryId;
use rove_proto::pb::State;
use rove_runtime::prelude::*;

const KEPT: usize = 50;
const STALL_MS: i64 = 10 * 60_000;

/// Oldest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deliveries(Vec<Delivery>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub id: DeliveryId,
    pub source: DeliverySource,
    pub tab: TabId,
    pub prompt_head: String,
    pub at: i64,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DeliverySource {
    Send,
    GateAnswer,
    Routine,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    /// No report has come yet. `run` is the generation of the engine that was given the prompt.
    Awaiting { run: String, begun: bool },
    /// The store has the report.
    Reported,
    /// A routine's turn has ended with nothing to report.
    Quiet,
    /// The turn has ended without a report.
    Missing { cause: MissingCause, note: Option<String>, at: i64, dismissed: bool },
    /// The prompt was not sent, because the task could not use it.
    Skipped { verdict: pb::Runnability, times: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MissingCause {
    TurnComplete,
    TurnFailed,
    TransientFailure,
    RateLimited,
    Interrupted,
    SessionEnd,
    EngineDead,
    Stalled,
}

impl Status {
    pub(crate) fn shown(&self) -> pb::DeliveryStatus {
        match self {
            Self::Awaiting { .. } => pb::DeliveryStatus::Awaiting,
            Self::Reported => pb::DeliveryStatus::Reported,
            Self::Quiet => pb::DeliveryStatus::Quiet,
            Self::Missing { .. } => pb::DeliveryStatus::Missing,
            Self::Skipped { .. } => pb::DeliveryStatus::Skipped,
        }
    }
}

impl Delivery {
    pub(crate) fn is_awaited(&self) -> bool {
        matches!(self.status, Status::Awaiting { .. })
    }

    /// The cause of a missing report that nobody has dealt with. A rate limit has its own row in the Inbox.
    pub(crate) fn unanswered(&self) -> Option<MissingCause> {
        match self.status {
            Status::Missing { cause, dismissed: false, .. } if cause != MissingCause::RateLimited => Some(cause),
            _ => None,
        }
    }

    fn miss(&mut self, cause: MissingCause, note: Option<String>, at: i64) {
        self.status = match (self.source, cause) {
            (DeliverySource::Routine, MissingCause::TurnComplete) => Status::Quiet,
            _ => Status::Missing { cause, note, at, dismissed: false },
        };
    }

    pub(super) fn was_sent(&self) -> bool {
        !matches!(self.status, Status::Skipped { .. })
    }

    fn has_begun(&self) -> bool {
        matches!(self.status, Status::Awaiting { begun: true, .. })
    }
}

impl Deliveries {
    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &Delivery> {
        self.0.iter().rev()
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Delivery> {
        self.0.iter().find(|delivery| delivery.id.as_str() == id)
    }

    pub(super) fn last_reported(&self) -> Option<&Delivery> {
        self.newest_first().find(|delivery| delivery.status == Status::Reported)
    }

    pub(crate) fn has_missed_since(&self, time: i64) -> bool {
        self.0.iter().any(|delivery| delivery.at > time && delivery.unanswered().is_some())
    }

    /// Adds a delivery and returns its id. A repeated skip is counted in the earlier one, whose id is returned.
    pub(crate) fn enter(&mut self, new: Delivery) -> DeliveryId {
        let id = new.id.clone();
        if self.get(id.as_str()).is_some() {
            return id;
        }
        if let Status::Skipped { verdict, .. } = &new.status
            && let Some(last) = self.0.iter_mut().rfind(|last| last.tab == new.tab)
            && let Status::Skipped { verdict: same, times } = &mut last.status
            && verdict.reason == same.reason
        {
            (*same, *times) = (verdict.clone(), times.saturating_add(1));
            return last.id.clone();
        }
        if let Status::Awaiting { run, .. } = &new.status {
            self.end_earlier_runs(&new.tab, run, new.at);
        }
        if self.0.len() == KEPT {
            // Skipped prompts must not push out the open delivery that caused them to be skipped.
            let is_closed = |delivery: &Delivery| !delivery.is_awaited() && delivery.unanswered().is_none();
            self.0.remove(self.0.iter().position(is_closed).unwrap_or(0));
        }
        self.0.push(new);
        id
    }

    /// Forgets the delivery of a prompt that was never pasted.
    pub(crate) fn withdraw(&mut self, id: &DeliveryId) {
        self.0.retain(|delivery| delivery.id != *id || delivery.status == Status::Reported);
    }

    pub(crate) fn report(&mut self, id: &str) {
        self.0.iter_mut().filter(|delivery| delivery.id.as_str() == id).for_each(|it| it.status = Status::Reported);
    }

    /// Returns whether the delivery had a row in the Inbox.
    pub(crate) fn dismiss(&mut self, id: &str) -> bool {
        let found = self.0.iter_mut().find(|delivery| delivery.id.as_str() == id && delivery.unanswered().is_some());
        let Some(Delivery { status: Status::Missing { dismissed, .. }, .. }) = found else { return false };
        *dismissed = true;
        true
    }

    pub(crate) fn observe(&mut self, tab: &TabId, run: &str, event: &EngineEvent) {
        let is_ours = |delivery: &&mut Delivery| {
            delivery.tab == *tab && matches!(&delivery.status, Status::Awaiting { run: own, .. } if own == run)
        };
        let mut awaited: Vec<_> = self.0.iter_mut().filter(is_ours).collect();
        let (cause, note, at) = match event {
            EngineEvent::TookPrompt => {
                if let Some(next) = awaited.into_iter().find(|delivery| !delivery.has_begun()) {
                    next.status = Status::Awaiting { run: run.to_owned(), begun: true };
                }
                return;
            }
            EngineEvent::SessionEnded { at } => (MissingCause::SessionEnd, None, *at),
            EngineEvent::Entered(activity) => {
                let Some(cause) = MissingCause::of(activity) else { return };
                (cause, activity.note(), activity.at)
            }
        };
        let is_failure =
            matches!(cause, MissingCause::TurnFailed | MissingCause::TransientFailure | MissingCause::RateLimited);
        if is_failure && !awaited.iter().any(|delivery| delivery.has_begun()) {
            // A turn can fail before the engine has signalled its start.
            awaited.truncate(1);
        } else if cause != MissingCause::EngineDead {
            awaited.retain(|delivery| delivery.has_begun());
        }
        awaited.into_iter().for_each(|delivery| delivery.miss(cause, note.clone(), at));
    }

    /// An engine that has been replaced will report nothing more, even if its exit was never seen.
    fn end_earlier_runs(&mut self, tab: &TabId, run: &str, at: i64) {
        let is_earlier = |status: &Status| matches!(status, Status::Awaiting { run: own, .. } if own != run);
        for delivery in self.0.iter_mut().filter(|delivery| delivery.tab == *tab && is_earlier(&delivery.status)) {
            delivery.miss(MissingCause::EngineDead, None, at);
        }
    }

    /// When the oldest awaited delivery could first count as stalled.
    pub(crate) fn stall_time(&self) -> Option<i64> {
        self.0.iter().find(|delivery| delivery.is_awaited()).map(|delivery| delivery.at + STALL_MS)
    }

    pub(crate) fn end_stalled(&mut self, now: i64, state_of: impl Fn(&TabId) -> Option<State>) {
        for delivery in self.0.iter_mut().filter(|it| it.is_awaited() && time::age(it.at, now) > STALL_MS) {
            let state = state_of(&delivery.tab);
            if !matches!(state, Some(State::Running | State::PermissionNeeded)) {
                let state = state.map_or("unknown", Named::name);
                delivery.miss(MissingCause::Stalled, Some(format!("tab state: {state}")), now);
            }
        }
    }
}

impl MissingCause {
    fn of(activity: &Activity) -> Option<Self> {
        Some(match activity.state {
            State::TurnComplete => Self::TurnComplete,
            State::Idle => Self::Interrupted,
            State::RateLimited => Self::RateLimited,
            State::Error if activity.is_transient() => Self::TransientFailure,
            State::Error => Self::TurnFailed,
            State::Dead => Self::EngineDead,
            State::Running | State::PermissionNeeded | State::Unspecified | State::Landed | State::Stuck => {
                return None;
            }
        })
    }
}
