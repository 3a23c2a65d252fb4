//! What a task has for a person to look at. Nothing is stored for this: a row lasts as long as its cause.

use rove_proto::pb::{InboxItem, State};
use rove_proto::table::Named;

use super::Status;
use super::pulls::MAX_FIX_ATTEMPTS;
use crate::model::{Tab, Task};

pub(crate) fn inbox(task: &Task, tabs: &[Tab]) -> Vec<InboxItem> {
    let row = |tab: &dyn ToString, state: &str, at, note| InboxItem {
        task_id: task.id.to_string(),
        tab_id: tab.to_string(),
        state: state.to_owned(),
        at,
        note,
        ..Default::default()
    };
    let gates = task.supervision.open_gates().map(|gate| InboxItem {
        gate_id: Some(gate.id.to_string()),
        ..row(&gate.tab, "decision_needed", gate.raised_at, Some(gate.question.clone()))
    });
    let reports = task.supervision.ledger.newest_first().filter_map(|delivery| {
        let (cause, Status::Missing { at, .. }) = (delivery.unanswered()?, &delivery.status) else { return None };
        let row = row(&delivery.tab, "report_missing", *at, Some(cause.name().to_owned()));
        Some(InboxItem { delivery_id: Some(delivery.id.to_string()), ..row })
    });
    let states = tabs.iter().filter_map(|tab| {
        let now = tab.activity.as_ref()?;
        let is_news = match now.state {
            State::Idle | State::Running | State::Unspecified => false,
            State::PermissionNeeded => true,
            _ => !task.is_concluded() && !task.supervision.rests_after_routine(now),
        };
        is_news.then(|| row(&tab.key.tab, now.state.name(), now.at, now.note()))
    });
    let checks = task.supervision.pulls.given_up_at().filter(|_| !task.is_concluded()).map(|at| {
        row(
            &task.first_tab().tab,
            "ci_failing",
            at,
            Some(format!("{MAX_FIX_ATTEMPTS} fixes did not get the checks to pass")),
        )
    });
    gates.chain(task.supervision.unsent.inbox(&task.id, tabs)).chain(reports).chain(checks).chain(states).collect()
}
