//! Deletes a task. Its `deletion` field is the journal: a node that starts and finds one finishes the job.

use std::sync::Arc;

use futures_util::future::join_all;
use rove_proto::ids::TaskId;
use rove_proto::pb::{self, DeletionPhase, TaskKind};
use rove_proto::{Code, Error, Result, fail_point};
use tokio::task::JoinHandle;

use super::{tree, worktree};
use crate::git::{Git, Repo};
use crate::model::{Backend, Deletion, Reach, Task};
use crate::store::Tx;
use crate::workspace::{Removal, branch, checkpoint, sandboxed};
use crate::{Node, session};

#[derive(Default)]
pub(crate) struct Deleted {
    pub removal: Removal,
    pub branches: Vec<pb::BranchFate>,
}

pub(crate) struct Begun {
    /// Large ignored files that are not going to be kept.
    pub discarded: Vec<String>,
    /// What became of each task, in the order that they were given.
    pub outcomes: JoinHandle<Vec<(TaskId, Result<Deleted>)>>,
}

/// Refuses if any work would be lost, and otherwise starts removing the tasks. The last goes after the others.
pub(crate) async fn begin(
    node: &'static Node,
    git: Git,
    tasks: Vec<Arc<Task>>,
    reach: Reach,
    caller_cwd: Option<&str>,
) -> Result<Begun> {
    let (ids, mut discarded) = (tasks.iter().map(|task| task.id.clone()).collect::<Vec<_>>(), Vec::new());
    for task in &tasks {
        let is_staying = |sharer: &Arc<Task>| !ids.contains(&sharer.id) && !sharer.is_being_deleted();
        let folder_stays = tree::sharers(node, &task.id).iter().any(is_staying);
        match check(&git, task, folder_stays, reach.force, caller_cwd).await {
            // Git is sure to refuse, so the engine is spared.
            Err(cause) if cause.code() == Code::GitCommandFailed => {
                let failed = vec![(task.id.clone(), fail(node, &task.id, reach, cause).await)];
                return Ok(Begun { discarded: Vec::new(), outcomes: tokio::spawn(async { failed }) });
            }
            checked => discarded.extend(checked?),
        }
    }
    let mark = move |tx: &mut Tx<'_>| {
        let queued = Deletion { phase: DeletionPhase::Queued, reach, error: None };
        let mut fresh = tasks.iter().filter(|task| !task.is_being_deleted());
        fresh.try_for_each(|task| tx.update_task(&task.id, |task| task.deletion = Some(queued.clone())).map(drop))
    };
    node.store.write(mark).await?;
    fail_point!("delete.marked");
    let outcomes = tokio::spawn(async move {
        let remove = async |id: &TaskId| (id.clone(), finish(node, &git, id).await);
        let (others, last) = ids.split_at(ids.len().saturating_sub(1));
        let mut outcomes = join_all(others.iter().map(remove).collect::<Vec<_>>()).await;
        outcomes.extend(join_all(last.iter().map(remove).collect::<Vec<_>>()).await);
        outcomes
    });
    Ok(Begun { discarded, outcomes })
}

async fn check(
    git: &Git,
    task: &Task,
    folder_stays: bool,
    force: bool,
    caller_cwd: Option<&str>,
) -> Result<Vec<String>> {
    if task.kind == TaskKind::Main {
        let root = task.checkout().repo.to_string_lossy();
        return Err(Error::new(
            Code::BaseCheckout,
            format!("this task stands for {root} itself, which Rove never removes"),
        )
        .task(&task.id)
        .hint("To drop the project from the list and leave its files, forget it.")
        .next(["remove", &root]));
    }
    if folder_stays || task.workspace.backend != Backend::Worktree {
        return Ok(Vec::new());
    }
    worktree::refuse_if_held(task, caller_cwd).await?;
    if task.is_being_deleted() {
        Ok(Vec::new())
    } else {
        worktree::check_removable(git, task, &task.parts(), force).await
    }
}

pub(crate) async fn finish(node: &Node, git: &Git, id: &TaskId) -> Result<Deleted> {
    let _lock = node.task_locks.lock(id).await;
    // Another `delete` of the same task got here first.
    let Ok(task) = node.store.task(id.as_str()) else { return Ok(Deleted::default()) };
    let reach = task.deletion.as_ref().map(|deletion| deletion.reach).unwrap_or_default();
    record(node, id, Deletion { phase: DeletionPhase::Running, reach, error: None }).await?;
    let leaving = id.clone();
    let task = node.store.write(move |tx| tree::hand_down(tx, &leaving)).await?;
    fail_point!("delete.running");
    let mut removal = match worktree::remove(node, git, &task, &task.parts(), reach.force).await {
        Ok(removal) => removal,
        Err(cause) => return fail(node, id, reach, cause).await,
    };
    fail_point!("delete.worktrees-removed");
    // A repository that has gone has no refs to tidy.
    if task.has_base()
        && let Ok(repo) = Repo::open(git, &task.checkout().repo).await
        && let Err(cause) = checkpoint::pass_on(&repo, id, task.workspace.owner.as_ref()).await
    {
        tracing::warn!(task = %id, "its checkpoints stay: {cause}");
    }
    if let Some(site) = task.site().filter(|_| task.workspace.backend == Backend::Worktree)
        && let Err(cause) = sandboxed::forget(&site).await
    {
        removal.residue = Some(pb::Residue { path: site.root().display().to_string(), reason: cause.message.clone() });
    }
    let branches = delete_branches(git, &task, reach, &mut removal.salvaged).await;
    fail_point!("delete.branches-deleted");
    let prompts = session::set_all_aside(node, id).await?;
    removal.salvaged.extend(prompts.iter().map(|file| file.to_string_lossy().into_owned()));
    tracing::info!(task = %id, ?removal, ?branches, "deleted");
    let id = id.clone();
    node.store.write(move |tx| tx.unlink_issues(&id).and_then(|()| tree::remove(tx, &id))).await?;
    Ok(Deleted { removal, branches })
}

async fn delete_branches(git: &Git, task: &Task, reach: Reach, salvaged: &mut Vec<String>) -> Vec<pb::BranchFate> {
    let mut fates = Vec::new();
    // The hub asks the machine that has the branch.
    let is_here = task.workspace.remote.is_none();
    for part in task.parts().into_iter().filter(|_| is_here && (reach.branch || reach.remote_branch)) {
        let name = &part.checkout.branch;
        let repo = (!task.workspace.extras.is_empty()).then(|| part.name.to_owned());
        let mut fate = pb::BranchFate { branch: name.clone(), repo, ..Default::default() };
        let deleted = async {
            super::require_own_branch(task)?;
            let repo = Repo::open(git, &part.checkout.repo).await?;
            // First, because deleting the local branch forgets which remote is its.
            let mut force = reach.force;
            if reach.remote_branch {
                // Git lets a pushed branch go, and would no longer know this one for such.
                let was_pushed = branch::is_pushed(&repo, name).await;
                let (remote, kept) = branch::delete_remote(&repo, name).await;
                force |= was_pushed && remote.deleted;
                fate.remote = Some(remote);
                salvaged.extend(kept);
            }
            if reach.branch {
                force |= super::landed::has_merged(&repo, task, part).await;
                salvaged.extend(branch::delete(&repo, name, force).await?.map(|anchor| anchor.r#ref));
            }
            Ok::<_, Error>(reach.branch)
        };
        match deleted.await {
            Ok(true) => fate.deleted = true,
            Ok(false) => fate.kept_reason = Some("--delete-branch was not given".to_owned()),
            Err(cause) => fate.kept_reason = Some(cause.message.clone()),
        }
        fates.push(fate);
    }
    fates
}

async fn fail(node: &Node, id: &TaskId, reach: Reach, cause: Error) -> Result<Deleted> {
    tracing::warn!(task = %id, "cannot delete: {cause}");
    let failed = Deletion { phase: DeletionPhase::Error, reach, error: Some(cause.message.clone()) };
    record(node, id, failed).await.and(Err(cause))
}

async fn record(node: &Node, id: &TaskId, deletion: Deletion) -> Result<()> {
    node.store.update_task(id, |task| task.deletion = Some(deletion)).await.map(drop)
}
