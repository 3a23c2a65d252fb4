//! Deletes tasks. Marking a task opens an operation, so the next node finishes a deletion that a crash cut short.

use rove_git::worktree::{RemovalPlan, branch, checkpoint, sandboxed, scratch_home};
use rove_proto::pb::DeletionPhase;
use rove_runtime::background::detach;
use tokio::task::JoinHandle;

use super::{landed, original, repos, session, tree, verify_clone, workspace};
use crate::model::job::{Phase, command};
use crate::model::landing_queue::{Entry, EntryState};
use crate::model::{DeleteScope, Deletion};
use crate::store::recently_deleted::{Deleted, DeletedTask};
use crate::tasks::prelude::*;

/// What became of each task, in the order that they were given.
type Outcomes = JoinHandle<Vec<(TaskId, Result<Deleted>)>>;

pub(crate) struct StartedDeletion {
    pub forecast: RemovalPlan,
    pub outcomes: Outcomes,
}

/// The scope that covers both.
fn combined(one: DeleteScope, other: DeleteScope) -> DeleteScope {
    DeleteScope {
        force: one.force || other.force,
        branch: one.branch || other.branch,
        remote_branch: one.remote_branch || other.remote_branch,
    }
}

/// Starts deleting the tasks, unless work would be lost. The last task is deleted after the others.
pub(crate) async fn begin(
    core: &'static Core,
    git: Git,
    tasks: Vec<Arc<Task>>,
    scope: DeleteScope,
    caller_cwd: Option<&str>,
) -> Result<StartedDeletion> {
    let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
    let is_changing = || ids.iter().any(|id| core.locks.tasks.is_held(id));
    let was_changing = is_changing();
    let checks = DeleteChecks { core, git: &git, ids: &ids, force: scope.force, caller_cwd };
    let mut checked = checks.check_all().await;
    // A worktree looks dirty while `land` removes it, so the checks are repeated once the tasks stop changing.
    let has_changed =
        || tasks.iter().any(|task| !core.store.task(task.id.as_str()).is_ok_and(|now| Arc::ptr_eq(task, &now)));
    if checked.is_err() && (was_changing || is_changing() || has_changed()) {
        let _locks = workspace::lock_all(core, &tasks).await;
        checked = checks.check_all().await;
    }
    let forecast = match checked {
        // Git is sure to refuse the removal too, so the engine is left running.
        Err((id, cause)) if cause.code() == Code::GitCommandFailed => {
            let failed = vec![(id.clone(), fail(core, &id, scope, cause).await)];
            return Ok(StartedDeletion { forecast: RemovalPlan::default(), outcomes: detach(async { failed }) });
        }
        checked => checked.map_err(|(_, cause)| cause)?,
    };
    let to_mark = ids.clone();
    let mark = move |tx: &mut Tx<'_>| {
        for id in &to_mark {
            let Ok(task) = tx.task(id) else { continue };
            if !scope.force {
                super::refuse_if_starting(&task)?;
                refuse_if_landing(&task, tx.entry(id).as_ref())?;
            }
            if let Some(mut entry) = tx.entry(id).filter(|entry| !entry.status().is_over()) {
                entry.enter(EntryState::Dropped { reason: "it was deleted".to_owned(), has_lost: false });
                tx.put_entry(entry)?;
            }
            let deletion = match task.deletion.clone().filter(|_| task.is_being_deleted()) {
                Some(begun) => Deletion { scope: combined(begun.scope, scope), ..begun },
                None => Deletion { phase: DeletionPhase::Queued, scope, error: None },
            };
            tx.update_task(id, |task| task.deletion = Some(deletion))?;
        }
        Ok(())
    };
    core.store.write(mark).await?;
    fail_point!("delete.marked");
    Ok(StartedDeletion { forecast, outcomes: carry_out(core, git, ids, scope) })
}

/// `entry` is the task's place in a landing queue of this machine.
fn refuse_if_landing(task: &Task, entry: Option<&Entry>) -> Result<()> {
    let is_offered = task.job.as_ref().is_some_and(|job| matches!(job.phase, Phase::Offered { .. }));
    if !entry
        .map_or(is_offered, |entry| is_offered && !entry.status().is_over() || entry.status().has_commit_in_queue())
    {
        return Ok(());
    }
    let error = Error::new(Code::TaskLanding, "the task's commit is in a landing queue").task(&task.id);
    Err(error
        .hint("Wait for it to land, or take it out first. --force does that too.")
        .next(command("land-cancel", &task.id)))
}

/// Deletes tasks that are marked. For a task that has just been deleted, only its branches are left to delete.
pub(crate) fn carry_out(core: &'static Core, git: Git, ids: Vec<TaskId>, scope: DeleteScope) -> Outcomes {
    detach(async move {
        let remove = async |id: &TaskId| (id.clone(), finish_with(core, &git, id, scope).await);
        let (others, last) = ids.split_at(ids.len().saturating_sub(1));
        let mut outcomes = join_all(others.iter().map(remove).collect::<Vec<_>>()).await;
        outcomes.extend(join_all(last.iter().map(remove).collect::<Vec<_>>()).await);
        outcomes
    })
}

/// What has to hold for a set of tasks to be deleted together.
struct DeleteChecks<'a> {
    core: &'a Core,
    git: &'a Git,
    ids: &'a [TaskId],
    force: bool,
    caller_cwd: Option<&'a str>,
}

impl DeleteChecks<'_> {
    /// A refusal comes with the id of the task that caused it.
    async fn check_all(&self) -> Result<RemovalPlan, (TaskId, Error)> {
        let mut forecast = RemovalPlan::default();
        for task in self.ids.iter().filter_map(|id| self.core.store.task(id.as_str()).ok()) {
            forecast.absorb(self.check(&task).await.map_err(|cause| (task.id.clone(), cause))?);
        }
        Ok(forecast)
    }

    async fn check(&self, task: &Task) -> Result<RemovalPlan> {
        let is_staying = |sharer: &Arc<Task>| !self.ids.contains(&sharer.id) && !sharer.is_being_deleted();
        let folder_stays = tree::sharers(self.core, &task.id).iter().any(is_staying);
        if !folder_stays {
            workspace::refuse_if_around_another(self.core, task, &task.parts(), self.ids).await?;
        }
        if !self.force {
            original::refuse_if_running(self.core, task).await?;
        }
        if task.kind == TaskKind::Main {
            let root = task.checkout().repo.to_string_lossy();
            let message = format!("this task stands for {root} itself, which Rove never removes");
            let hint = "To drop the project from the list and leave its files, forget it.";
            return Err(Error::new(Code::BaseCheckout, message).task(&task.id).hint(hint).next(["remove", &root]));
        }
        if folder_stays || task.workspace.backend != Backend::Worktree {
            return Ok(RemovalPlan::default());
        }
        workspace::refuse_if_held(task, self.caller_cwd).await?;
        if task.is_being_deleted() {
            return Ok(RemovalPlan::default());
        }
        let mut forecast = workspace::check_removable(self.git, task, &task.parts(), self.force).await?;
        if let Some(sandbox_dir) = task.sandbox_dir() {
            forecast.moves_files |= !scratch_home::work(&sandbox_dir).await.is_ok_and(|work| work.is_empty());
        }
        Ok(forecast)
    }
}

pub(crate) async fn finish(core: &Core, git: &Git, id: &TaskId) -> Result<Deleted> {
    finish_with(core, git, id, DeleteScope::default()).await
}

async fn finish_with(core: &Core, git: &Git, id: &TaskId, asked: DeleteScope) -> Result<Deleted> {
    let _lock = core.locks.tasks.lock(id).await;
    let Ok(task) = core.store.task(id.as_str()) else { return Ok(delete_branches_later(core, git, id, asked).await) };
    let scope = task.deletion.as_ref().map_or(asked, |deletion| combined(deletion.scope, asked));
    record(core, id, Deletion { phase: DeletionPhase::Running, scope, error: None }).await?;
    let leaving = id.clone();
    let task = core.store.write(move |tx| tree::transfer_folder(tx, &leaving)).await?;
    fail_point!("delete.running");
    let mut removal = match workspace::remove(core, git, &task, &task.parts(), scope.force).await {
        Ok(removal) => removal,
        Err(cause) => return fail(core, id, scope, cause).await,
    };
    fail_point!("delete.worktrees-removed");
    for part in task.parts().into_iter().filter(|_| task.has_base()) {
        // A repository that has gone has no refs to tidy.
        if let Ok(repo) = Repo::open(git, &part.checkout.repo).await
            && let Err(cause) = checkpoint::transfer_or_delete(&repo, id, task.workspace.owner.as_ref()).await
        {
            tracing::warn!(task = %id, "its checkpoints stay: {cause}");
        }
    }
    if let Some(sandbox_dir) = task.sandbox_dir().filter(|_| task.workspace.backend == Backend::Worktree) {
        match scratch_home::keep(git, task.checkout(), &sandbox_dir).await {
            Ok(kept) => removal.salvaged.extend(kept.map(|folder| folder.display().to_string())),
            Err(cause) => return fail(core, id, scope, cause).await,
        }
        // A crash in `verify` may have left its clone.
        if let Err(cause) = sandboxed::forget(&sandbox_dir).await.and(verify_clone::discard(&core.home, id).await) {
            let (path, reason) = (sandbox_dir.root().display().to_string(), cause.message.clone());
            removal.residue = Some(pb::Residue { path, reason });
        }
    }
    let branches = delete_branches(core, git, &task, scope, &mut removal.salvaged).await;
    fail_point!("delete.branches-deleted");
    let prompts = session::set_all_aside(core, id).await?;
    removal.salvaged.extend(prompts.iter().map(|file| file.to_string_lossy().into_owned()));
    tracing::info!(task = id.as_str(), salvaged = removal.salvaged.join(" "), "deleted");
    let outcome = Deleted { removal, branches };
    let id = id.clone();
    core.store.memory.recently_deleted.add(&task, scope, &outcome);
    core.store.write(move |tx| tx.unlink_issues(&id).and_then(|()| tree::remove(tx, &id))).await.map(|()| outcome)
}

/// Deletes the branches that an earlier `delete` of the same task was not asked to, or failed to.
async fn delete_branches_later(core: &Core, git: &Git, id: &TaskId, asked: DeleteScope) -> Deleted {
    let Some(DeletedTask { task, scope, mut outcome, .. }) = core.store.memory.recently_deleted.find(id.as_str())
    else {
        return Deleted::default();
    };
    if !(asked.branch || asked.remote_branch) {
        return Deleted { branches: Vec::new(), ..outcome };
    }
    let is_off_remote = |fate: &pb::BranchFate| fate.remote.as_ref().is_some_and(|remote| remote.deleted);
    let earlier = std::mem::take(&mut outcome.branches);
    let left = DeleteScope {
        force: asked.force,
        branch: asked.branch && !(scope.branch && earlier.iter().all(|fate| fate.deleted)),
        remote_branch: asked.remote_branch && !(scope.remote_branch && earlier.iter().all(is_off_remote)),
    };
    outcome.branches = delete_branches(core, git, &task, left, &mut outcome.removal.salvaged).await;
    for (now, before) in outcome.branches.iter_mut().zip(&earlier) {
        now.remote = now.remote.take().or(before.remote.clone());
        now.deleted |= before.deleted;
        now.kept_reason.take_if(|_| now.deleted);
    }
    if outcome.branches.is_empty() {
        outcome.branches = earlier;
    }
    core.store.memory.recently_deleted.add(&task, combined(scope, asked), &outcome);
    outcome
}

async fn delete_branches(
    core: &Core,
    git: &Git,
    task: &Task,
    scope: DeleteScope,
    salvaged: &mut Vec<String>,
) -> Vec<pb::BranchFate> {
    let (mut results, mut kept_copies) = (Vec::new(), Vec::new());
    // A remote branch is deleted by its own machine, and a shared branch by its owner if that is being deleted too.
    let is_going = |owner: &TaskId| core.store.task(owner.as_str()).ok().is_none_or(|owner| owner.is_being_deleted());
    let is_responsible = task.workspace.remote.is_none() && !task.workspace.owner.as_ref().is_some_and(is_going);
    for part in task.parts().into_iter().filter(|_| is_responsible && (scope.branch || scope.remote_branch)) {
        let name = &part.checkout.branch;
        let repo = (!task.workspace.extras.is_empty()).then(|| part.name.to_owned());
        let mut fate = pb::BranchFate { branch: name.clone(), repo, ..Default::default() };
        let deleted = async {
            super::require_own_branch(task)?;
            let tasks = core.store.tasks();
            if let Some(other) = tasks.iter().find(|other| other.id != task.id && is_on(other, part.checkout)) {
                return Err(Error::new(Code::InvalidBranch, format!("the task {} is on it now", other.id)));
            }
            let repo = Repo::open(git, &part.checkout.repo).await?;
            // The remote branch is deleted first, because deleting the local one forgets which remote it tracks.
            let mut force = scope.force;
            if scope.remote_branch {
                // Git deletes a pushed branch without force, but cannot tell that once the remote branch is gone.
                let was_pushed = branch::is_pushed(&repo, name).await;
                let (remote, kept) = branch::delete_remote(&repo, name).await;
                force |= was_pushed && remote.deleted;
                fate.remote = Some(remote);
                salvaged.extend(kept);
            }
            if scope.branch {
                force |= landed::has_merged(&repo, task, part).await;
                let anchor = landed::delete_branch(core, &repo, task, part, force).await?;
                salvaged.extend(anchor.map(|anchor| anchor.r#ref));
                // It may have been landed here from another machine, before it moved here.
                let has_landed_elsewhere = task.workspace.merge_of(part.index).is_some_and(|it| !it.is_here);
                if !task.workspace.came_from.is_empty() || has_landed_elsewhere {
                    let copies = repos::copies::delete(&repo, task.id.as_str()).await.unwrap_or_default();
                    kept_copies.extend(copies.into_iter().filter(|copy| !copy.deleted));
                }
            }
            Ok::<_, Error>(scope.branch)
        };
        match deleted.await {
            Ok(true) => fate.deleted = true,
            Ok(false) => fate.kept_reason = Some("--delete-branch was not given".to_owned()),
            Err(cause) => fate.kept_reason = Some(cause.message.clone()),
        }
        results.push(fate);
    }
    [results, kept_copies].concat()
}

fn is_on(task: &Task, checkout: &Checkout) -> bool {
    let is_same = |own: &Checkout| own.repo == checkout.repo && own.branch == checkout.branch;
    task.has_own_branch() && !task.is_being_deleted() && task.parts().iter().any(|part| is_same(part.checkout))
}

async fn fail(core: &Core, id: &TaskId, scope: DeleteScope, cause: Error) -> Result<Deleted> {
    tracing::warn!(task = %id, "cannot delete: {cause}");
    let failed = Deletion { phase: DeletionPhase::Error, scope, error: Some(cause.message.clone()) };
    record(core, id, failed).await.and(Err(cause))
}

async fn record(core: &Core, id: &TaskId, deletion: Deletion) -> Result<()> {
    core.store.update_task(id, |task| task.deletion = Some(deletion)).await.map(drop)
}
