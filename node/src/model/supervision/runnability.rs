//! Whether a task could use a prompt now.

use rove_engines::Activity;
use rove_proto::pb::{Runnability, State};
use rove_runtime::prelude::*;

use super::{Busy, MissingCause};
use crate::model::{Tab, Task};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PromptScope {
    WholeTask,
    Tab(TabId),
    /// A new conversation, which the state of the existing engines does not affect.
    NewTab,
}

/// `is_claimed` says that another prompt has passed this check and is being delivered.
pub(crate) fn verdict(task: &Task, tabs: &[Tab], scope: &PromptScope, is_claimed: bool, now: i64) -> Runnability {
    let refuse = |reason: &str, detail| Runnability { reason: Some(reason.to_owned()), detail, ..Default::default() };
    let supervision = &task.supervision;
    let covers = |tab: &TabId| !matches!(scope, PromptScope::Tab(only) if only != tab);
    let newest = supervision.deliveries.newest_first().find(|delivery| delivery.was_sent() && covers(&delivery.tab));
    let tabs: Vec<_> = tabs.iter().filter(|tab| *scope != PromptScope::NewTab && covers(&tab.key.tab)).collect();
    let activities = || tabs.iter().filter_map(|tab| tab.activity.as_ref());
    let in_state = |state| activities().find(|activity| activity.state == state);
    let busy: Vec<_> = tabs.iter().filter_map(|tab| Busy::for_a_prompt(tab, time::now())).collect();

    let gate_ids: Vec<_> = supervision.open_gates().map(|gate| gate.id.to_string()).collect();
    let missing =
        newest.and_then(|it| Some((&it.id, it.unanswered().filter(|it| *it != MissingCause::TransientFailure)?)));
    let reset = supervision.quota_resume.as_ref().map(|resume| resume.at).filter(|at| *at > now);
    if task.is_being_deleted() {
        refuse("task-missing", Some("the task is being deleted".into()))
    } else if !gate_ids.is_empty() {
        Runnability { gate_ids, ..refuse("awaiting-owner", None) }
    } else if let Some((id, cause)) = missing {
        refuse("report-missing", Some(format!("{id} ended without its report: {}", cause.name())))
    } else if let Some((limit, reset)) = in_state(State::RateLimited).zip(reset) {
        Runnability { until: Some(time::iso(reset)), ..refuse("quota", limit.note()) }
    } else if let Some(failure) =
        activities().find(|activity| activity.state == State::Error && !activity.is_transient())
    {
        refuse("engine-error", failure.note())
    } else if let Some(death) = in_state(State::Dead).filter(|_| *scope != PromptScope::WholeTask) {
        refuse("engine-dead", death.note())
    } else if busy.contains(&Busy::Dialog) {
        refuse("awaiting-permission", in_state(State::PermissionNeeded).and_then(Activity::note))
    } else if !busy.is_empty() || is_claimed {
        refuse("busy", None)
    } else if tabs.iter().any(|tab| tab.has_engine() && supervision.unsent.holds_for(&tab.key.tab)) {
        // Otherwise scheduled prompts would pile up behind the held one, and all be pasted at once.
        refuse("busy", Some("an earlier prompt is still held for the engine".to_owned()))
    } else if let Some(awaited) = newest.filter(|newest| newest.is_awaited() && *scope != PromptScope::NewTab) {
        refuse("busy", Some(format!("{} awaits its report", awaited.id)))
    } else {
        Runnability { run: true, ..Default::default() }
    }
}
