//! Cleans up the tasks of a routine's earlier runs, without losing any work in them.

use rove_git::Git;

use crate::features::prelude::*;
use crate::model::DeleteScope;
use crate::tasks::session::rest;
use crate::tasks::{deletion, tree};

/// The newest tasks are left as they are, for a person to look at. This counts the one that is about to be made.
const KEPT_TASKS: usize = 10;
/// Limits the engines that stay open because they failed or wait for a person.
const MAX_OPEN_TASKS: usize = 10;
/// Limits the worktrees that stay because they hold work.
const MAX_WORKTREES: usize = 30;

/// Cleans up old tasks before a run gets a new one, and refuses the run if too many have to stay.
pub(super) async fn make_room(core: &'static Core, routine: &Routine) -> Result<()> {
    let git = core.git(&[]).await;
    let old = tasks_on_disk(core, routine).into_iter().rev().skip(KEPT_TASKS - 1);
    for task in old.filter(|task| !routine.is_persistent && !is_wanted(core, task)) {
        if let Err(cause) = clean_up(core, &git, task.clone()).await {
            tracing::info!(task = %task.id, "the task of an old run stays: {cause}");
        }
    }

    let staying = tasks_on_disk(core, routine);
    if staying.iter().filter(|task| is_open(core, task)).count() >= MAX_OPEN_TASKS {
        let message = format!("{MAX_OPEN_TASKS} of its tasks are still open; see to them, or delete them");
        return Err(Error::new(Code::EngineLimit, message));
    }
    if staying.iter().filter(|task| task.workspace.backend == Backend::Worktree).count() >= MAX_WORKTREES {
        let message = format!(
            "{MAX_WORKTREES} of its tasks still have a worktree, which has uncommitted work or is in use; \
             land or delete some"
        );
        return Err(Error::new(Code::DirtyWorktree, message));
    }
    Ok(())
}

/// Oldest first.
fn tasks_on_disk(core: &Core, routine: &Routine) -> Vec<Arc<Task>> {
    let mut tasks = core.store.tasks();
    tasks.retain(|task| task.routine.as_ref() == Some(&routine.id) && task.folder().is_some());
    tasks
}

fn is_open(core: &Core, task: &Task) -> bool {
    core.store.tabs(&task.id).iter().filter_map(|tab| tab.run.as_ref()).any(|run| run.phase != RunPhase::Closed)
}

/// Whether somebody has marked the task, is using it, or has yet to answer it.
fn is_wanted(core: &Core, task: &Arc<Task>) -> bool {
    task.pinned
        || task.kept
        || task.deletion.is_some()
        || task.job.as_ref().is_some_and(|job| !job.shown_phase().is_over())
        || !task.checklist.items.is_empty()
        || !task.checklist.notes.is_empty()
        || !task.supervision.queued.is_empty()
        || task.supervision.open_gates().next().is_some()
        || is_open(core, task)
        || tree::family(core, task).len() > 1
        || !tree::sharers(core, &task.id).is_empty()
}

/// A task with commits to review loses only its worktree. Any other is deleted. Neither is forced.
async fn clean_up(core: &'static Core, git: &Git, task: Arc<Task>) -> Result<()> {
    let is_worktree = task.workspace.backend == Backend::Worktree;
    if is_worktree && (!task.pulls.is_empty() || has_commits(git, &task).await?) {
        let (task, _lock) = tasks::lock(core, task.id.as_str()).await?;
        rest::require_unused(core, &task.id).await?;
        workspace::check_removable(git, &task, &task.parts(), false).await?;
        return workspace::remove(core, git, &task, &task.parts(), false).await.map(drop);
    }
    rest::require_unused(core, &task.id).await?;
    let scope = DeleteScope { branch: is_worktree, ..DeleteScope::default() };
    let begun = deletion::begin(core, git.clone(), vec![task], scope, None).await?;
    begun.outcomes.await.map_err(Error::internal)?.into_iter().try_for_each(|(_, outcome)| outcome.map(drop))
}

/// Whether the task's branch, or the one that its agent has switched to, has commits that its base lacks.
async fn has_commits(git: &Git, task: &Task) -> Result<bool> {
    let checkout = task.checkout();
    let repo = Repo::open(git, &checkout.repo).await?;
    let base = repo.resolve(&checkout.base_ref).await?.unwrap_or_else(|| checkout.base_commit.clone());
    let head = async { checkout.open(&repo).await.ok()?.head().await.ok()?.commit }.await;
    for tip in repo.branch_tip(&checkout.branch).await?.into_iter().chain(head) {
        if tip != checkout.base_commit && repo.ahead_behind(&tip, &base).await?.0 > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
