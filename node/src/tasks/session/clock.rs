//! Acts on deadlines: quota resets, stalled deliveries, and late prompts and reports.

use super::{missing_reports, quota};
use crate::model::supervision::Supervision;
use crate::tasks::prelude::*;

/// A timer does not run while the machine sleeps, so a long wait is made of short ones.
const LONGEST_WAIT_MS: i64 = 30_000;
/// A burst of changes is handled in one pass.
const DEBOUNCE: Duration = Duration::from_millis(250);

/// Runs for as long as the node does. With no deadline pending, it sleeps until the store changes.
pub(super) async fn watch_deadlines(core: &'static Core) {
    let mut changes = core.store.changes();
    loop {
        changes.mark_unchanged();
        let mut pending = core.store.tasks();
        pending.retain(|task| deadlines(task).next().is_some());
        join_all(pending.iter().map(|task| act_on_deadlines(core, task))).await;

        // A deadline that has passed and is still pending waits for a turn to end or a gate to close.
        let waits = pending.iter().flat_map(|task| deadlines(task)).map(|at| at.saturating_sub(time::now()));
        let wait = waits.map(|wait| if wait < 0 { LONGEST_WAIT_MS } else { wait.min(LONGEST_WAIT_MS) }).min();
        let wait = wait.map_or(Duration::MAX, |wait| Duration::from_millis(wait.cast_unsigned()));
        let _ = timeout(wait, changes.changed()).await;
        sleep(DEBOUNCE).await;
    }
}

fn deadlines(task: &Task) -> impl Iterator<Item = i64> {
    let supervision = &task.supervision;
    let resume = supervision.quota_resume.as_ref().map(|resume| resume.due);
    let times = [resume, supervision.deliveries.stall_time(), supervision.unsent.late_time()];
    times.into_iter().flatten().chain(missing_reports::unannounced(task).map(|(_, due)| due))
}

async fn act_on_deadlines(core: &'static Core, task: &Task) {
    quota::resume_if_due(core, task).await;
    missing_reports::tell_if_due(core, task).await;
    let tabs = core.store.tabs(&task.id);
    let now = time::now();
    let end_stalled = move |supervision: &mut Supervision| {
        let state_of = |id: &_| tabs.iter().find(|tab| tab.key.tab == *id).and_then(Tab::state);
        supervision.deliveries.end_stalled(now, state_of);
        supervision.unsent.mark_late(now);
    };
    // The change is tried on a copy first, since even an empty write would wake this loop.
    let mut changed = task.supervision.clone();
    end_stalled.clone()(&mut changed);
    if changed != task.supervision
        && let Err(cause) = core.store.supervise(&task.id, end_stalled).await
    {
        tracing::warn!(task = %task.id, "cannot mark a delivery as stalled: {cause}");
    }
}
