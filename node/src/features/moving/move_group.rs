//! Which tasks travel together, and whether they can go now.

use std::sync::Arc;

use rove_engines::RunPhase;
use rove_git::Repo;
use rove_git::worktree::packed_checkout;
use rove_proto::ids::TaskId;
use rove_proto::pb::{self, TaskKind};
use rove_proto::{Code, Error, Result};

use crate::model::{Backend, Tab, TabKind, Task, TaskRepo, WorkspaceState};
use crate::tasks::session::rest::{self, Rest};
use crate::tasks::{self, Core, tree, workspace};

/// A task and its children. Those that share a folder come first, which is the order that their locks are taken in.
pub(super) fn gather(core: &Core, leader: &TaskId) -> Result<Vec<Arc<Task>>> {
    let mut group = tree::family(core, &tasks::find(core, leader.as_str())?);
    group.sort_by_key(|task| task.workspace.owner.is_none());
    let is_member = |id: &TaskId| group.iter().any(|member| member.id == *id);
    let routines = core.store.routines();
    for member in &group {
        tasks::find(core, member.id.as_str())?;
        let outsider = tree::sharers(core, &member.id).into_iter().find(|sharer| !is_member(&sharer.id));
        let is_half_made = member.parts().iter().any(|part| matches!(part.state, WorkspaceState::Cutting { .. }));
        let trouble = match (member.kind, &member.workspace.owner, outsider) {
            (TaskKind::Main, ..) => "stands for the project's own checkout".to_owned(),
            (TaskKind::Dir, ..) => "stands for a folder of yours".to_owned(),
            _ if member.sandbox_dir().is_some() => {
                "works in a sandbox, whose commits `export-branch` brings out".to_owned()
            }
            _ if member.routine.is_some() => "belongs to a routine of this machine".to_owned(),
            _ if let Some(routine) =
                routines.iter().find(|it| it.target.as_ref().is_some_and(|to| to.task == member.id)) =>
            {
                format!("is the target of the routine {}, which would stay", routine.id)
            }
            _ if member.workspace.backend == Backend::Remote || member.workspace.agent_host.is_some() => {
                "has its agent and its files on different machines".to_owned()
            }
            (_, Some(owner), _) if !is_member(owner) => format!("works in the folder of {owner}, which would stay"),
            (_, _, Some(sharer)) => format!("shares its folder with {}, which would stay", sharer.id),
            _ if is_half_made => "has a worktree that is still being made".to_owned(),
            _ if member.deletion.is_some() => "has a deletion that failed".to_owned(),
            _ => continue,
        };
        return Err(Error::new(Code::TaskNotMovable, format!("the task {} {trouble}", member.id)).task(&member.id));
    }
    Ok(group)
}

/// The checkouts that are the task's own.
pub(super) fn own_parts(task: &Task) -> Vec<TaskRepo<'_>> {
    if task.workspace.backend == Backend::Worktree { task.parts() } else { Vec::new() }
}

pub(super) fn has_live_engine(tab: &Tab) -> bool {
    tab.kind == TabKind::Engine && tab.run.as_ref().is_some_and(|run| run.phase < RunPhase::Exited)
}

pub(super) async fn require_rest(core: &Core, group: &[Arc<Task>], unattended: bool) -> Result<()> {
    let ids: Vec<_> = group.iter().map(|task| task.id.clone()).collect();
    rest::require(core, &ids, Rest { unattended, ..Rest::default() }).await
}

pub(crate) async fn survey(core: &Core, leader: &TaskId, request: &pb::Departure) -> Result<pb::TransferSummary> {
    let first_seen = gather(core, leader)?;
    require_rest(core, &first_seen, request.unattended).await?;
    // A `land` may be taking the worktrees away.
    let _locks = workspace::lock_all(core, &first_seen).await;
    let group = gather(core, leader)?;
    let (git, mut cargo) = (core.git(&[]).await, pb::TransferSummary::default());
    for task in &group {
        workspace::refuse_if_held(task, request.cwd.as_deref()).await?;
        workspace::refuse_if_around_another(core, task, &task.parts(), &[]).await?;
        for part in own_parts(task) {
            let repo = Repo::open(&git, &part.checkout.repo).await?;
            if let Some(folder) = part.folder() {
                if tokio::fs::try_exists(folder).await.is_ok_and(|exists| !exists) {
                    return Err(Error::new(
                        Code::NoWorktree,
                        format!("the worktree {} has vanished", folder.display()),
                    )
                    .task(&task.id)
                    .hint("Check it out again from the task's branch.")
                    .next(["api", "ensure-worktree", "--task-id", task.id.as_str()]));
                }
                packed_checkout::check(&repo, part.checkout).await.map_err(|error| error.task(&task.id))?;
            }
            cargo.packs.push(pack_of(&repo, String::new()).await);
        }
        if core.store.tab(&task.first_tab()).is_some_and(|tab| has_live_engine(&tab)) {
            cargo.engines.push(task.engine.command.clone());
        }
        cargo.task_ids.push(task.id.to_string());
    }
    Ok(cargo)
}

pub(super) async fn pack_of(repo: &Repo, commit: String) -> pb::TransferPack {
    pb::TransferPack { identity: Some(repo.identity().await), repo: repo.root().to_string_lossy().into_owned(), commit }
}
