//! Merges a base into a task's worktree, so that a crash leaves the merge whole or absent.

use rove_git::worktree::{Merge, PendingSync};

use crate::store::RequestPlan;
use crate::tasks::prelude::*;

/// The plan of a `sync`, which is stored during each merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SyncPlan {
    pub task: TaskId,
    repo: PathBuf,
    merge: Merge,
}

impl RequestPlan for SyncPlan {
    const KIND: &'static str = "sync";
}

/// Gives the base the commits that it took by a squash as ancestors, so that merging it undoes no later work.
pub(crate) async fn with_earlier_squash(
    repo: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    base: pb::Revision,
) -> Result<pb::Revision> {
    let Some(merged) = task.workspace.earlier_merge_of(part.index) else { return Ok(base) };
    let holder = part.checkout.holder(repo).await?;
    let Some(head) = worktree::head(repo, part.checkout).await else { return Ok(base) };
    if !merged.as_earlier().is_unknown_to_git(&holder, &base.commit, &head).await
        || !holder.reaches(&head, &merged.tip).await
    {
        return Ok(base);
    }
    let message = worktree::merge_message(&part.checkout.branch, &base.name);
    let tree = repo.tree_of(&base.commit).await?;
    let commit = worktree::merge_commit(repo, &tree, [&base.commit, &merged.tip], &message).await?;
    Ok(pb::Revision { commit, ..base })
}

/// Returns whether there was nothing to merge. The caller holds the task's lock.
pub(crate) async fn sync(
    core: &Core,
    request: &Request,
    task: &TaskId,
    repo: &Repo,
    checkout: &Checkout,
    base: &pb::Revision,
) -> Result<bool> {
    let Some(mut pending) = PendingSync::new(repo, checkout, base).await? else { return Ok(true) };
    let Some(merge) = pending.record.take() else { return pending.merge().await.map(|()| false) };
    let operation = SyncPlan { task: task.clone(), repo: repo.root().to_owned(), merge };
    core.store.open_request(request, operation).await?;
    let merged = pending.merge().await;
    forget(core, request).await;
    merged.map(|()| false)
}

/// No outcome is stored, since a retry can simply sync again.
pub(crate) async fn recover(core: &Core, request: &Request, syncing: SyncPlan) {
    let _lock = core.locks.tasks.lock(&syncing.task).await;
    let settled = async { syncing.merge.recover(&Repo::open(&core.git(&[]).await, &syncing.repo).await?).await };
    if let Err(cause) = settled.await {
        tracing::warn!(task = %syncing.task, "cannot undo a sync that was cut short: {cause}");
    }
    forget(core, request).await;
}

async fn forget(core: &Core, request: &Request) {
    if let Err(cause) = core.store.take_back(request).await {
        tracing::warn!("a finished sync is still recorded as open: {cause}");
    }
}
