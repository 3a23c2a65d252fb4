//! A task's rows in the Inbox. They are not stored: a row is shown for as long as its cause lasts.

use rove_proto::pb::{InboxItem, State, TurnOutcome};
use rove_proto::states::InboxCause;
use rove_runtime::prelude::*;

use super::pulls::MAX_FIX_ATTEMPTS;
use super::{DeliverySource, Init, Status};
use crate::model::{Report, Tab, Task};

/// The task's report, if it says that the worker is blocked and no prompt has followed it.
pub(super) fn blocked_report(task: &Task) -> Option<&Report> {
    let is_open = task.has_current_report() && !task.is_concluded() && !task.supervision.is_report_answered();
    task.report.as_ref().filter(|report| is_open && report.outcome == Some(TurnOutcome::Blocked))
}

/// Whether a missing report, a blocked report or a failed start needs a person.
pub(super) fn is_stuck(task: &Task) -> bool {
    let misses_a_report = task.supervision.deliveries.newest_first().any(|delivery| delivery.unanswered().is_some());
    !task.is_concluded()
        && (misses_a_report || blocked_report(task).is_some() || task.supervision.startup.needs_a_person())
}

pub(super) fn row(task: &TaskId, tab: &TabId, state: impl Serialize, at: i64, note: Option<String>) -> InboxItem {
    let state = variant_name(state);
    InboxItem { task_id: task.to_string(), tab_id: tab.to_string(), state, at, note, ..Default::default() }
}

/// The task's rows in the Inbox, the most pressing first.
pub(crate) fn inbox(task: &Task, tabs: &[Tab]) -> Vec<InboxItem> {
    let row = |tab: &TabId, state: InboxCause, at, note| row(&task.id, tab, state, at, note);
    let first = TabId::first();
    let startup = &task.supervision.startup;
    let gates = task.supervision.open_gates().map(|gate| InboxItem {
        gate_id: Some(gate.id.to_string()),
        ..row(&gate.tab, InboxCause::DecisionNeeded, gate.raised_at, Some(gate.question.clone()))
    });
    let reports = task.supervision.deliveries.newest_first().filter_map(|delivery| {
        let (cause, Status::Missing { at, .. }) = (delivery.unanswered()?, &delivery.status) else { return None };
        let row = row(&delivery.tab, InboxCause::ReportMissing, *at, Some(variant_name(cause)));
        Some(InboxItem { delivery_id: Some(delivery.id.to_string()), ..row })
    });
    let states = tabs.iter().filter_map(|tab| {
        let now = tab.activity.as_ref()?;
        let is_news = match now.state {
            State::Idle | State::Running | State::Unspecified => false,
            State::PermissionNeeded => true,
            _ if task.job.as_ref().is_some_and(|job| !job.shown_phase().is_over()) => false,
            // A finished turn would look like good news.
            State::TurnComplete if is_stuck(task) => false,
            _ => !task.is_concluded() && !task.supervision.rests_after_routine(now),
        };
        is_news.then(|| self::row(&task.id, &tab.key.tab, now.state.name(), now.at, now.note()))
    });
    let checks = task.supervision.pulls.given_up_at().filter(|_| !task.is_concluded()).map(|at| {
        row(&first, InboxCause::CiFailing, at, Some(format!("{MAX_FIX_ATTEMPTS} fixes did not get the checks to pass")))
    });
    // A routine's report is its run's response, which has a row of its own if the routine notifies.
    let reported = task.supervision.deliveries.last_reported();
    let blocked =
        blocked_report(task).filter(|_| reported.is_none_or(|delivery| delivery.source != DeliverySource::Routine));
    let blocked = blocked.map(|report| row(&first, InboxCause::ReportBlocked, report.at, report.summary.clone()));
    // An engine that has died as it started has its own row.
    let has_died = tabs.iter().any(|tab| tab.key.tab == first && tab.state() == Some(State::Dead));
    let start = startup.failure.as_ref().filter(|_| !has_died).map(|problem| (InboxCause::StartFailed, problem));
    let init = match &startup.init {
        Some(Init::Failed(problem)) => Some((InboxCause::InitFailed, problem)),
        Some(Init::NotApproved(problem)) => Some((InboxCause::InitNotApproved, problem)),
        Some(Init::Running { .. }) | None => None,
    };
    let [start, init] = [start, init].map(|found| {
        let (state, problem) = found.filter(|_| !task.is_concluded())?;
        Some(row(&first, state, problem.at, Some(problem.note.clone())))
    });
    let unsent = task.supervision.unsent.inbox(&task.id, tabs);
    let setback = task.job.as_ref().and_then(|job| job.setback());
    let setback = setback.map(|why| row(&first, InboxCause::JobStuck, task.updated_at, Some(why.reason)));
    let first_of_all = gates.chain(setback).chain(start).chain(blocked);
    first_of_all.chain(unsent).chain(reports).chain(checks).chain(states).chain(init).collect()
}
