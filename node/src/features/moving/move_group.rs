//! Finds the tasks that move together, and checks that they can move now.

use rove_git::worktree::packed_checkout;

use crate::features::prelude::*;
use crate::model::{TabKind, TaskRepo};
use crate::tasks::session::rest::{self, RestCheck};
use crate::tasks::tree;

/// A task and its children, in locking order: tasks that share another task's folder come first.
pub(super) fn gather(core: &Core, leader: &TaskId) -> Result<Vec<Arc<Task>>> {
    let mut group = tree::family(core, &tasks::find(core, leader.as_str())?);
    group.sort_by_key(|task| task.workspace.owner.is_none());
    let is_member = |id: &TaskId| group.iter().any(|member| member.id == *id);
    let routines = core.store.routines();
    for member in &group {
        tasks::find(core, member.id.as_str())?;
        let outsider = tree::sharers(core, &member.id).into_iter().find(|sharer| !is_member(&sharer.id));
        let is_being_made = member.parts().iter().any(|part| matches!(part.state, WorkspaceState::Cutting { .. }));
        let obstacle = if member.kind == TaskKind::Main {
            "stands for the project's own checkout".to_owned()
        } else if member.kind == TaskKind::Dir {
            "stands for a folder of yours".to_owned()
        } else if member.sandbox_dir().is_some() {
            "works in a sandbox, whose commits `export-branch` brings out".to_owned()
        } else if member.routine.is_some() {
            "belongs to a routine of this machine".to_owned()
        } else if let Some(routine) = routines.iter().find(|it| it.target.iter().any(|to| to.task == member.id)) {
            format!("is the target of the routine {}, which would stay", routine.id)
        } else if member.workspace.backend == Backend::Remote || member.workspace.agent_host.is_some() {
            "has its agent and its files on different machines".to_owned()
        } else if let Some(owner) = member.workspace.owner.as_ref().filter(|owner| !is_member(owner)) {
            format!("works in the folder of {owner}, which would stay")
        } else if let Some(sharer) = outsider {
            format!("shares its folder with {}, which would stay", sharer.id)
        } else if is_being_made {
            "has a worktree that is still being made".to_owned()
        } else if member.deletion.is_some() {
            "has a deletion that failed".to_owned()
        } else {
            continue;
        };
        return Err(Error::new(Code::TaskNotMovable, format!("the task {} {obstacle}", member.id)).task(&member.id));
    }
    Ok(group)
}

pub(super) fn own_parts(task: &Task) -> Vec<TaskRepo<'_>> {
    if task.workspace.backend == Backend::Worktree { task.parts() } else { Vec::new() }
}

pub(super) fn has_live_engine(tab: &Tab) -> bool {
    tab.kind == TabKind::Engine && tab.run.as_ref().is_some_and(|run| run.phase < RunPhase::Exited)
}

pub(super) async fn require_rest(core: &Core, group: &[Arc<Task>], unattended: bool) -> Result<()> {
    let ids: Vec<_> = group.iter().map(|task| task.id.clone()).collect();
    rest::require(core, &ids, RestCheck { unattended, ..RestCheck::default() }).await
}

pub(crate) async fn survey(core: &Core, leader: &TaskId, request: &pb::Departure) -> Result<pb::TransferSummary> {
    let first_seen = gather(core, leader)?;
    require_rest(core, &first_seen, request.unattended).await?;
    // A `land` may be removing the worktrees.
    let _locks = workspace::lock_all(core, &first_seen).await;
    let group = gather(core, leader)?;
    let git = core.git(&[]).await;
    let mut summary = pb::TransferSummary::default();
    for task in &group {
        workspace::refuse_if_held(task, request.cwd.as_deref()).await?;
        workspace::refuse_if_around_another(core, task, &task.parts(), &[]).await?;
        for part in own_parts(task) {
            let repo = Repo::open(&git, &part.checkout.repo).await?;
            if let Some(folder) = part.folder() {
                if tokio::fs::try_exists(folder).await.is_ok_and(|exists| !exists) {
                    let message = format!("the worktree {} has vanished", folder.display());
                    let error =
                        Error::new(Code::NoWorktree, message).hint("Check it out again from the task's branch.");
                    return Err(error.task(&task.id).next(["api", "ensure-worktree", "--task-id", task.id.as_str()]));
                }
                packed_checkout::check(&repo, part.checkout).await.map_err(|error| error.task(&task.id))?;
            }
            summary.packs.push(pack_of(&repo, String::new()).await);
        }
        if core.store.tab(&task.first_tab()).is_some_and(|tab| has_live_engine(&tab)) {
            summary.engines.push(task.engine.command.clone());
        }
        summary.task_ids.push(task.id.to_string());
    }
    Ok(summary)
}

pub(super) async fn pack_of(repo: &Repo, commit: String) -> pb::TransferPack {
    pb::TransferPack { identity: Some(repo.identity().await), repo: repo.root().to_string_lossy().into_owned(), commit }
}
