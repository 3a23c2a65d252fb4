//! The record of what a task is waiting for: reports, answers to gates, queued prompts and a quota reset.
//!
//! Nothing here does I/O. The store keeps the record, and `session` acts on it.

pub(crate) mod attention;
mod busy;
pub(crate) mod deliveries;
mod gate;
mod inbox;
mod pulls;
pub(crate) mod runnability;
mod startup;
mod unsent;

use rove_engines::{Activity, EngineEvent};
use rove_proto::ids::{DeliveryId, GateId, QueueId, TabId};
use rove_proto::pb::{Signal, State};
use serde::{Deserialize, Serialize};

pub(crate) use self::attention::{attention_group, regroups_at};
pub(crate) use self::busy::Busy;
pub(crate) use self::deliveries::{Deliveries, Delivery, DeliverySource, MissingCause, Status};
pub(crate) use self::gate::{Gate, GateAnswer};
pub(crate) use self::inbox::inbox;
pub(crate) use self::runnability::{Blocker, PromptScope, verdict};
pub(crate) use self::startup::{Init, Startup, StartupProblem};
pub(crate) use self::unsent::{Obstacle, SetAside};

/// Beyond this many closed gates, the oldest are dropped.
const CLOSED_GATES_KEPT: usize = 50;
/// A sender has one message in flight to a task at a time, so this is the number of senders that can be told apart.
const MESSAGES_KEPT: usize = 32;
/// An engine with hooks may resume by itself at the reset, as Claude Code does, and must not be prompted twice.
const OWN_RESUME_GRACE_MS: i64 = 120_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Supervision {
    #[serde(rename = "ledger")]
    pub deliveries: Deliveries,
    /// Oldest first.
    pub gates: Vec<Gate>,
    /// The ids of the task's queued prompts. The store has their texts.
    pub queued: Vec<QueueId>,
    pub unsent: unsent::Unsent,
    /// The deliveries whose missing report the dispatcher has been told of.
    pub told_missing: Vec<DeliveryId>,
    /// The latest messages from other machines, oldest first. They move with the task, so none is delivered twice.
    #[serde(rename = "letters")]
    messages: Vec<(String, MessageReceipt)>,
    pub quota_resume: Option<QuotaResume>,
    pub pulls: pulls::Pulls,
    pub startup: Startup,
    /// The last delivery whose report was followed by a prompt.
    answered_report: Option<DeliveryId>,
    /// The last routine's delivery whose turn has ended well, and when it did.
    routine_ended: Option<(DeliveryId, i64)>,
    /// The run in which that turn left a background job. The turn that follows the job also belongs to the routine.
    routine_job_in: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct QuotaResume {
    pub tab: TabId,
    /// When the quota is reset.
    pub at: i64,
    /// When the engine is prompted.
    pub due: i64,
}

/// How far a message from another machine has got.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MessageReceipt {
    /// The message may have been pasted into the run with this generation.
    TriedIn(String),
    /// The message has been pasted, or is stored.
    Taken,
}

impl Supervision {
    pub(crate) fn note_told_missing(&mut self, id: DeliveryId) {
        self.told_missing.retain(|told| self.deliveries.get(told.as_str()).is_some());
        self.told_missing.push(id);
    }

    pub(crate) fn received(&self, message: &str) -> Option<&MessageReceipt> {
        self.messages.iter().find(|(id, _)| id == message).map(|(_, received)| received)
    }

    /// Records how far a message has got. `None` forgets a message that was refused.
    pub(crate) fn receive(&mut self, message: String, received: Option<MessageReceipt>) {
        self.messages.retain(|(id, _)| *id != message);
        self.messages.extend(received.map(|received| (message, received)));
        self.messages.drain(..self.messages.len().saturating_sub(MESSAGES_KEPT));
    }

    /// Records an event from the engine whose generation is `run`.
    pub(crate) fn observe(&mut self, tab: &TabId, run: &str, event: &EngineEvent) {
        self.deliveries.observe(tab, run, event);
        self.startup.observe(event);
        if *event == EngineEvent::TookPrompt {
            self.unsent.clear_obstacles(tab);
            self.answered_report = self.deliveries.last_reported().map(|delivery| delivery.id.clone());
        }
        if let EngineEvent::Entered(activity) = event {
            let grace = if activity.source == Signal::Hook { OWN_RESUME_GRACE_MS } else { 0 };
            let resume = |at: i64| QuotaResume { tab: tab.clone(), at, due: at.saturating_add(grace) };
            let others = self.quota_resume.take().filter(|resume| resume.tab != *tab);
            self.quota_resume = activity.reset_time().map(resume).or(others);
            if activity.state == State::TurnComplete {
                self.end_routine_turn(tab, run, activity.at);
            }
        }
    }

    /// Whether the engine has taken a prompt since its last report.
    fn is_report_answered(&self) -> bool {
        self.deliveries.last_reported().map(|delivery| &delivery.id) == self.answered_report.as_ref()
    }

    /// Notes the background jobs that a routine's turn has left. `now` is the engine's activity.
    pub(crate) fn observe_jobs(&mut self, run: &str, now: &Activity) {
        if self.rests_after_routine(now) && !now.jobs().is_empty() {
            self.routine_job_in = Some(run.to_owned());
        }
    }

    /// Notes that the new turn was started by a prompt, and not by the end of a background job.
    pub(crate) fn observe_sent_prompt(&mut self) {
        self.routine_job_in = None;
    }

    fn end_routine_turn(&mut self, tab: &TabId, run: &str, at: i64) {
        let follows_job = self.routine_job_in.take().is_some_and(|own| own == run);
        let last_sent = self.deliveries.newest_first().find(|delivery| delivery.tab == *tab && delivery.was_sent());
        if let Some(Delivery { id, source: DeliverySource::Routine, status: Status::Reported | Status::Quiet, .. }) =
            last_sent
            && (follows_job || self.routine_ended.as_ref().is_none_or(|(ended, _)| ended != id))
        {
            self.routine_ended = Some((id.clone(), at));
        }
    }

    /// Whether the engine is at rest because a routine's turn has ended, which nobody needs to be told.
    pub(crate) fn rests_after_routine(&self, now: &Activity) -> bool {
        now.state == State::TurnComplete && self.routine_ended.as_ref().is_some_and(|(_, at)| *at >= now.at)
    }

    /// The ids of the task's deliveries, gates and stored prompts, by which a hub finds the task.
    pub(crate) fn handles(&self) -> Vec<String> {
        let deliveries = self.deliveries.newest_first().map(|delivery| delivery.id.to_string());
        let gates = self.gates.iter().map(|gate| gate.id.to_string());
        let queued = self.queued.iter().map(ToString::to_string);
        deliveries.chain(gates).chain(queued).chain(self.unsent.handles()).collect()
    }

    pub(crate) fn gate(&mut self, id: &GateId) -> Option<&mut Gate> {
        self.gates.iter_mut().find(|gate| gate.id == *id)
    }

    pub(crate) fn open_gates(&self) -> impl Iterator<Item = &Gate> {
        self.gates.iter().filter(|gate| gate.is_open())
    }

    pub(crate) fn raise(&mut self, gate: Gate) {
        let is_closed = |gate: &Gate| !gate.is_open() && !gate.is_owed();
        let excess = self.gates.iter().filter(|gate| is_closed(gate)).count().saturating_sub(CLOSED_GATES_KEPT);
        self.gates.extract_if(.., |gate| is_closed(gate)).take(excess).for_each(drop);
        if self.gate(&gate.id).is_none() {
            self.gates.push(gate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_turn_that_a_routines_job_begins_is_the_routines_unless_a_prompt_was_sent() {
        let tab = TabId::first();
        let over = |at| Activity { state: State::TurnComplete, at, source: Signal::Hook, detail: None };
        for (jobs, is_sent, is_the_routines) in [(1, false, true), (1, true, false), (0, false, false)] {
            let mut supervision = Supervision::default();
            supervision.deliveries.enter(Delivery {
                id: "d-1".into(),
                source: DeliverySource::Routine,
                tab: tab.clone(),
                prompt_head: String::new(),
                at: 0,
                status: Status::Quiet,
            });
            supervision.observe(&tab, "run", &EngineEvent::Entered(over(1)));
            supervision.observe_jobs("run", &over(1).with_jobs(vec!["make".to_owned(); jobs]));
            if is_sent {
                supervision.observe_sent_prompt();
            }

            supervision.observe(&tab, "run", &EngineEvent::Entered(over(2)));

            assert_eq!(supervision.rests_after_routine(&over(2)), is_the_routines);
        }
    }
}
