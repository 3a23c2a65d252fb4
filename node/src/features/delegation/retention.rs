//! Deletes old delegated tasks that did not complete, so that their sandboxes do not pile up.

use rove_proto::pb::DelegationStatus as Status;

use crate::features::prelude::*;
use crate::model::DeleteScope;
use crate::tasks::session::rest;
use crate::tasks::{deletion, tree};

/// Deletes all but the latest few. Each task's result and branch are kept, and its other files are salvaged.
pub(super) async fn delete_old_failures(core: &'static Core) {
    let old = old_failures(core).await.inspect_err(|cause| tracing::warn!("no failed task is cleared away: {cause}"));
    for task in old.unwrap_or_default() {
        if let Err(cause) = delete(core, &task).await {
            tracing::info!(task = %task.id, "the failed task stays for now: {cause}");
        }
    }
}

async fn old_failures(core: &Core) -> Result<Vec<Arc<Task>>> {
    let kept = Settings::read(&core.home).await?.get(settings::KEEP_FAILED)?;
    let mut failures = Vec::new();
    for task in core.store.tasks() {
        let is_wanted = || task.pinned || task.kept || tree::family(core, &task).len() > 1;
        if !task.is_delegated() || task.is_being_deleted() || is_wanted() {
            continue;
        }
        if let Some(Stage::Ended { ending, at }) = core.store.delegation(&task.id).await?.map(|it| it.stage)
            && ending.status != Status::Completed
        {
            failures.push((at, task));
        }
    }
    failures.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    Ok(failures.into_iter().skip(kept).map(|(_, task)| task).collect())
}

async fn delete(core: &'static Core, task: &Arc<Task>) -> Result<()> {
    rest::require_unused(core, &task.id).await?;
    let scope = DeleteScope { force: true, ..Default::default() };
    let begun = deletion::begin(core, core.git(&[]).await, vec![task.clone()], scope, None).await?;
    for (task, deleted) in begun.outcomes.await.map_err(Error::internal)? {
        let detail = json!({"task_id": task, "salvaged": deleted?.removal.salvaged});
        audit::record(&core.home, "failed_task_deleted", detail).await;
    }
    Ok(())
}
