//! What happens because time has passed: quota resumes, deliveries that stall, and prompts and reports that are late.

use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::time;
use tokio::time::{sleep, timeout};

use super::{missing_reports, quota};
use crate::model::{Tab, Task};
use crate::tasks::Core;

/// A timer does not run while the machine sleeps, so a long wait is made of short ones.
const LONGEST_WAIT_MS: i64 = 30_000;
/// A burst of changes costs one look.
const DEBOUNCE: Duration = Duration::from_millis(250);

/// With nothing pending it sleeps until the store changes.
pub(super) async fn keep_time(core: &'static Core) {
    let mut changes = core.store.changes();
    loop {
        changes.mark_unchanged();
        let mut pending = core.store.tasks();
        pending.retain(|task| deadlines(task).next().is_some());
        join_all(pending.iter().map(|task| attend(core, task))).await;

        // One that is overdue and still pending has an engine at work or a gate open, and waits for a change.
        let waits = pending.iter().flat_map(|task| deadlines(task)).map(|at| at.saturating_sub(time::now()));
        let wait = waits.map(|wait| if wait < 0 { LONGEST_WAIT_MS } else { wait.min(LONGEST_WAIT_MS) }).min();
        let wait = wait.map_or(Duration::MAX, |wait| Duration::from_millis(wait.cast_unsigned()));
        let _ = timeout(wait, changes.changed()).await;
        sleep(DEBOUNCE).await;
    }
}

fn deadlines(task: &Task) -> impl Iterator<Item = i64> {
    task.supervision
        .quota_resume
        .as_ref()
        .map(|resume| resume.due)
        .into_iter()
        .chain(task.supervision.deliveries.stall_time())
        .chain(task.supervision.unsent.late_time())
        .chain(missing_reports::untold(task).map(|(_, due)| due))
}

async fn attend(core: &'static Core, task: &Task) {
    quota::resume_if_due(core, task).await;
    missing_reports::tell_if_due(core, task).await;
    let (tabs, now) = (core.store.tabs(&task.id), time::now());
    let end_stalled = move |supervision: &mut crate::model::supervision::Supervision| {
        let state_of = |id: &_| tabs.iter().find(|tab| tab.key.tab == *id).and_then(Tab::state);
        supervision.deliveries.end_stalled(now, state_of);
        supervision.unsent.mark_late(now);
    };
    // Tried on a copy first, since even an empty write would wake this loop.
    let mut trial = task.supervision.clone();
    end_stalled.clone()(&mut trial);
    if trial != task.supervision
        && let Err(cause) = core.store.supervise(&task.id, end_stalled).await
    {
        tracing::warn!(task = %task.id, "cannot mark a delivery as stalled: {cause}");
    }
}
