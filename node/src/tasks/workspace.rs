//! Keeps a task's record and its worktree in step. The caller holds the task's lock.

use rove_git::worktree::inventory::copies;
use rove_git::worktree::{Removal, RemovalPlan};
use rove_proto::states::{self, DirtyReason};

use super::session::rest::{self, RestCheck};
use super::tree::tasks_in_folder;
use super::{sandbox, session};
use crate::model::WorkspaceState;
use crate::store::OpenRemoval;
use crate::tasks::prelude::*;

/// Makes all the worktrees that are recorded as being cut, or none. `first` is the first repository, if it is open.
pub(super) async fn cut(core: &Core, git: &Git, first: Option<&Repo>, task: &Task) -> Result<Arc<Task>> {
    let cut_one = async |part: TaskRepo<'_>, new_branch| {
        let repo = match first.filter(|_| part.index == 0) {
            Some(repo) => repo.clone(),
            None => Repo::open(git, &part.checkout.repo).await?,
        };
        if let Some(sandbox_dir) = part.checkout.sandbox_dir() {
            let hidden = sandbox::hidden_folders(core, repo.root()).await?;
            worktree::sandboxed::cut(&repo, part.checkout, &sandbox_dir, new_branch, hidden).await?;
        } else if let Some(original) = task.workspace.fork_of.as_ref().filter(|_| new_branch) {
            let original = core.store.task(original.as_str())?;
            worktree::cut_as_copy(&repo, part.checkout, original.checkout()).await?;
            copies::record_fork(&repo, part.checkout, &original.checkout().path).await;
        } else {
            worktree::cut(&repo, part.checkout, new_branch).await?;
            if Settings::read_unattended(&core.home, settings::CLONE_IGNORED).await {
                let cloned = worktree::clone_ignored(&repo, part.checkout).await;
                copies::record(&repo, part.checkout, cloned).await;
            }
        }
        Ok::<_, Error>(repo)
    };
    let cutting = task.parts().into_iter().filter_map(|part| match part.state {
        WorkspaceState::Cutting { new_branch } => Some((part, new_branch)),
        _ => None,
    });
    let cutting: Vec<_> = cutting.collect();
    let outcomes = join_all(cutting.iter().map(|(part, new)| cut_one(*part, *new)).collect::<Vec<_>>()).await;
    let Some(failure) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()) else {
        let states = cutting.iter().map(|(part, _)| (part.index, WorkspaceState::OnDisk)).collect();
        return set_states(core, task, states).await;
    };
    for ((part, new_branch), outcome) in cutting.iter().zip(&outcomes) {
        if let Ok(repo) = outcome
            && let Err(cause) = worktree::undo_cut(repo, part.checkout, *new_branch).await
        {
            tracing::warn!(path = %part.checkout.path.display(), "cannot take a worktree back: {cause}");
        }
    }
    Err(failure.clone())
}

/// Brings back the worktrees that were removed or have vanished, and finishes those that a crash left half made.
pub(crate) async fn ensure(core: &Core, git: &Git, task: Arc<Task>) -> Result<Arc<Task>> {
    let mut missing = Vec::new();
    for part in task.parts() {
        let is_there = tokio::fs::try_exists(&part.checkout.path).await.unwrap_or(true);
        let is_spent = part.index > 0 && task.workspace.spent.contains(&part.index);
        if !(part.state == WorkspaceState::OnDisk && is_there || is_spent) {
            missing.push((part, is_there));
        }
    }
    let Some(&(first, _)) = missing.first() else { return Ok(task) };
    if let Some(owner) = &task.workspace.owner {
        let (owner, _lock) = super::lock(core, owner.as_str()).await?;
        Box::pin(ensure(core, git, owner)).await?;
        return core.store.task(task.id.as_str());
    }
    if task.workspace.backend == Backend::Remote {
        return super::link_folder::write(&core.home, &task, "").await.map(|()| task.clone());
    }
    if task.workspace.backend == Backend::Dir {
        return Repo::open(git, &task.checkout().repo).await.map(|_| task.clone());
    }
    let (mut before, mut cutting) = (Vec::new(), Vec::new());
    for (TaskRepo { index, checkout, state, .. }, is_there) in missing {
        let new_branch = state == WorkspaceState::Cutting { new_branch: true };
        if matches!(state, WorkspaceState::Cutting { .. }) {
            worktree::undo_cut(&Repo::open(git, &checkout.repo).await?, checkout, new_branch).await?;
        } else if is_there {
            let path = checkout.path.display();
            let message = format!("something else now stands where the task's worktree belongs: {path}");
            return Err(Error::new(Code::WorktreeNameTaken, message).task(&task.id));
        }
        before.push((index, state));
        cutting.push((index, WorkspaceState::Cutting { new_branch }));
    }
    if first.index == 0 {
        if first.state == WorkspaceState::OnDisk {
            rest::require(core, &tasks_in_folder(core, &task), RestCheck::default()).await?;
        }
        // An engine left running there would go on in a folder that no longer exists.
        end_terminals(core, &task).await?;
        session::forget_init(&core.home, &task).await;
    }
    match cut(core, git, None, &*set_states(core, &task, cutting).await?).await {
        Err(cause) => set_states(core, &task, before).await.and(Err(cause.task(&task.id))),
        done => done,
    }
}

/// Locks all of `tasks`. As everywhere, a task that shares a folder is locked before the folder's owner.
pub(crate) async fn lock_all(core: &Core, tasks: &[Arc<Task>]) -> Vec<Guard> {
    let mut ordered: Vec<_> = tasks.iter().map(|task| (task.workspace.owner.is_none(), task.id.to_string())).collect();
    ordered.sort();
    let mut locks = Vec::new();
    for (_, id) in ordered {
        locks.push(core.locks.tasks.lock(&id.into()).await);
    }
    locks
}

async fn end_terminals(core: &Core, task: &Task) -> Result<()> {
    for inhabitant in tasks_in_folder(core, task) {
        super::session::end_all(core, &inhabitant).await?;
    }
    Ok(())
}

/// Without `force`, fails if any of `parts` holds work.
pub(crate) async fn check_removable(
    git: &Git,
    task: &Task,
    parts: &[TaskRepo<'_>],
    force: bool,
) -> Result<RemovalPlan> {
    let check = async |part: &TaskRepo<'_>| match force {
        true => Ok(worktree::forecast(git, part.checkout).await),
        false => worktree::check_removable(git, part.checkout).await,
    };
    let on_disk: Vec<_> = parts.iter().filter(|part| part.folder().is_some()).map(check).collect();
    let mut forecast = RemovalPlan::default();
    let mut refusal = None::<Error>;
    for outcome in join_all(on_disk).await {
        match (outcome, &mut refusal) {
            (Ok(of_part), _) => forecast.absorb(of_part),
            (Err(error), Some(first)) => first.message += &format!("; {error}"),
            (Err(error), None) => refusal = Some(error),
        }
    }
    let Some(refusal) = refusal else { return Ok(forecast) };
    if refusal.code() != Code::DirtyWorktree {
        return Err(refusal.task(&task.id));
    }
    let hint = match states::variant(refusal.reason()) {
        Some(DirtyReason::Mounted) => {
            "Unmount it first. With --force it is left mounted, in a hidden folder beside the worktree."
        }
        Some(DirtyReason::Ignored) => {
            "Move them away, or pass --force to keep them as salvage. List build output in .rove/disposable."
        }
        _ => "Have the work committed, or pass --force to keep it as salvage.",
    };
    Err(super::ask_to_commit(refusal.task(&task.id), &task.id).hint(hint))
}

/// Removes the worktrees of `parts`, if Rove made them. Removing the first also ends the task's processes.
pub(crate) async fn remove(
    core: &Core,
    git: &Git,
    task: &Task,
    parts: &[TaskRepo<'_>],
    force: bool,
) -> Result<Removal> {
    refuse_if_around_another(core, task, parts, &[]).await?;
    let has_first = parts.iter().any(|part| part.index == 0);
    if has_first {
        end_terminals(core, task).await?;
    }
    if let Some(sandbox_dir) = task.sandbox_dir().filter(|_| task.workspace.backend == Backend::Worktree) {
        sandbox::close(core, &sandbox_dir).await;
    }
    fail_point!("remove.terminals-ended");
    // A deletion drops the checkpoints, and keeps only the salvage of rewinds.
    for part in parts.iter().filter(|_| !task.is_being_deleted() || task.workspace.rewinds > 0) {
        super::checkpoints::withdraw_ignored(core, git, task, *part).await;
    }
    let _no_checkpoint = core.locks.checkpoints.lock(&task.id).await;
    let mut removal = Removal::default();
    if task.workspace.backend == Backend::Remote {
        removal.residue = super::link_folder::remove(&task.checkout().path).await;
    }
    // The first goes last, so that a task which keeps any worktree keeps the one that its engine runs in.
    let worktrees = parts.iter().rev().filter(|_| task.workspace.backend == Backend::Worktree);
    for TaskRepo { index, checkout, state, .. } in worktrees {
        match *state {
            // A deletion is an open operation already.
            WorkspaceState::OnDisk if task.is_being_deleted() => {
                removal.absorb(worktree::remove(git, checkout, force).await?)
            }
            WorkspaceState::OnDisk => {
                let operation = OpenRemoval { task: task.id.clone(), part: *index };
                note_removal(core, operation.clone(), true).await;
                let removed = worktree::remove(git, checkout, force).await;
                if removed.is_err() {
                    note_removal(core, operation, false).await;
                }
                removal.absorb(removed?);
            }
            WorkspaceState::Cutting { new_branch } => {
                worktree::undo_cut(&Repo::open(git, &checkout.repo).await?, checkout, new_branch).await?
            }
            WorkspaceState::Removed | WorkspaceState::Unmade => continue,
        }
        fail_point!("remove.deleted");
        set_states(core, task, vec![(*index, WorkspaceState::Removed)]).await?;
    }
    if has_first {
        session::forget_init(&core.home, task).await;
    }
    Ok(removal)
}

/// A full disk must not stop the removal that would make room on it.
async fn note_removal(core: &Core, removal: OpenRemoval, is_open: bool) {
    let task = removal.task.clone();
    if let Err(cause) = core.store.write(move |tx| tx.set_open(&removal, is_open)).await {
        tracing::warn!(%task, "cannot note how far the removal of its worktree has got: {cause}");
    }
}

/// After a crash, finishes a removal that had taken the folder away. One that had not is called off.
pub(crate) async fn recover_removal(core: &Core, removal: OpenRemoval) -> Result<()> {
    let (task, _lock) = super::lock(core, removal.task.as_str()).await?;
    if let Some(part) = task.parts().into_iter().nth(removal.part)
        && tokio::fs::try_exists(&part.checkout.path).await.is_ok_and(|exists| !exists)
    {
        remove(core, &core.git(&[]).await, &task, &[part], false).await?;
    }
    note_removal(core, removal, false).await;
    Ok(())
}

/// Refuses, even with force, if another task's worktree is inside one of `parts`, unless that task is `going` too.
pub(crate) async fn refuse_if_around_another(
    core: &Core,
    task: &Task,
    parts: &[TaskRepo<'_>],
    going: &[TaskId],
) -> Result<()> {
    if task.workspace.backend != Backend::Worktree {
        return Ok(());
    }
    let mut others = core.store.tasks();
    others.retain(|other| other.id != task.id && other.workspace.backend == Backend::Worktree);
    others.retain(|other| !other.is_being_deleted() && !going.contains(&other.id));
    for part in parts {
        let Some(folder) = part.folder() else { continue };
        let Ok(real) = tokio::fs::canonicalize(folder).await else { continue };
        let is_inside = |path: &Path| {
            path != folder && path != real.as_path() && (path.starts_with(folder) || path.starts_with(&real))
        };
        if let Some(other) = others.iter().find(|other| other.folder().is_some_and(is_inside)) {
            let message = format!("the worktree of the task {} is inside {}", other.id, folder.display());
            return Err(Error::new(Code::DirtyWorktree, message)
                .with(|error| error.reason = Some("another-task".to_owned()))
                .task(&task.id)
                .hint("Delete that task, or remove its worktree, first.")
                .next(["api", "remove-worktree", "--task-id", other.id.as_str()]));
        }
    }
    Ok(())
}

/// Whether `cwd` is inside one of the task's worktrees.
pub(crate) async fn holds(task: &Task, cwd: Option<&str>) -> bool {
    let Some(cwd) = cwd else { return false };
    let folders = task.parts().into_iter().filter_map(TaskRepo::folder).map(tokio::fs::canonicalize);
    join_all(folders.collect::<Vec<_>>()).await.iter().flatten().any(|folder| Path::new(cwd).starts_with(folder))
}

pub(crate) async fn refuse_if_held(task: &Task, cwd: Option<&str>) -> Result<()> {
    if holds(task, cwd).await {
        let message = "the command was run from inside the worktree that it would remove";
        return Err(Error::new(Code::CallerWorktree, message).task(&task.id).hint("Run it from another folder."));
    }
    Ok(())
}

/// Also changes the tasks that share the folder.
async fn set_states(core: &Core, task: &Task, states: Vec<(usize, WorkspaceState)>) -> Result<Arc<Task>> {
    let id = task.id.clone();
    let write = move |tx: &mut Tx<'_>| {
        let set = |task: &mut Task| states.iter().for_each(|(part, state)| task.set_state(*part, *state));
        for sharer in tx.tasks_where(|task| super::tree::shares_folder_of(task, &id)) {
            tx.update_task(&sharer.id, set)?;
        }
        tx.close::<OpenRemoval>(id.as_str())?;
        tx.update_task(&id, set)
    };
    core.store.write(write).await
}
