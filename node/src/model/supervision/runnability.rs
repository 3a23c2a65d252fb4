//! Decides whether a task can take a prompt now, and if not, why.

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

/// Why a task cannot use a prompt now.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Blocker {
    TaskMissing,
    AwaitingOwner,
    ReportMissing,
    Quota,
    EngineError,
    EngineDead,
    AwaitingPermission,
    Busy,
}

impl Blocker {
    pub(crate) fn verdict(self, detail: Option<String>) -> Runnability {
        Runnability { reason: Some(variant_name(self)), detail, ..Default::default() }
    }

    pub(crate) fn explains(self, verdict: &Runnability) -> bool {
        verdict.reason() == variant_name(self)
    }
}

/// `is_claimed` says that another prompt has passed this check and is being delivered.
pub(crate) fn verdict(task: &Task, tabs: &[Tab], scope: &PromptScope, is_claimed: bool, now: i64) -> Runnability {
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
        Blocker::TaskMissing.verdict(Some("the task is being deleted".into()))
    } else if task.waiting().is_some() {
        Blocker::Busy.verdict(Some("the task is queued, and has not started".into()))
    } else if !gate_ids.is_empty() {
        Runnability { gate_ids, ..Blocker::AwaitingOwner.verdict(None) }
    } else if let Some((id, cause)) = missing {
        Blocker::ReportMissing.verdict(Some(format!("{id} ended without its report: {}", variant_name(cause))))
    } else if let Some((limit, reset)) = in_state(State::RateLimited).zip(reset) {
        Runnability { until: Some(time::iso(reset)), ..Blocker::Quota.verdict(limit.note()) }
    } else if let Some(failure) =
        activities().find(|activity| activity.state == State::Error && !activity.is_transient())
    {
        Blocker::EngineError.verdict(failure.note())
    } else if let Some(death) = in_state(State::Dead).filter(|_| *scope != PromptScope::WholeTask) {
        Blocker::EngineDead.verdict(death.note())
    } else if busy.contains(&Busy::Dialog) {
        Blocker::AwaitingPermission.verdict(in_state(State::PermissionNeeded).and_then(Activity::note))
    } else if !busy.is_empty() || is_claimed {
        Blocker::Busy.verdict(None)
    } else if tabs.iter().any(|tab| (tab.has_engine() || tab.is_asleep()) && supervision.unsent.holds_for(&tab.key.tab))
    {
        // Otherwise scheduled prompts would pile up behind the held one, and all be pasted at once.
        Blocker::Busy.verdict(Some("an earlier prompt is still held for the engine".to_owned()))
    } else if let Some(awaited) = newest.filter(|newest| newest.is_awaited() && *scope != PromptScope::NewTab) {
        Blocker::Busy.verdict(Some(format!("{} awaits its report", awaited.id)))
    } else {
        Runnability { run: true, ..Default::default() }
    }
}
