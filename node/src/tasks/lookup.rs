//! Finding and locking a task, and the refusals that many verbs share.

use rove_git::worktree::sandboxed;

use crate::model::Address;
use crate::tasks::prelude::*;

/// Finds a task, and refuses one that has not started, or is being deleted or moved.
pub(crate) fn find(core: &Core, id: &str) -> Result<Arc<Task>> {
    find_even_if_waiting(core, id).and_then(|task| refuse_if_waiting(&task).map(|()| task))
}

pub(crate) fn refuse_if_waiting(task: &Task) -> Result<()> {
    let Some(waiting) = task.waiting() else { return Ok(()) };
    let error = Error::new(Code::TaskWaiting, format!("the task {} has not started: {}", task.id, waiting.why.reason));
    let hint = "It has no engine and no files yet. `work-edit` changes it, and `delete` takes it out of the queue.";
    Err(error.task(&task.id).hint(hint).next(["api", "work-queue"]))
}

fn find_even_if_waiting(core: &Core, id: &str) -> Result<Arc<Task>> {
    let task = core.store.task(id)?;
    if task.is_being_deleted() {
        return Err(Error::new(Code::TaskDeleting, format!("the task {id} is being deleted")).task(id));
    }
    task.refuse_if_moving().map(|()| task)
}

/// Takes the task's lock, and then reads the task again.
pub(crate) async fn lock(core: &Core, id: &str) -> Result<(Arc<Task>, Guard)> {
    let (task, guard) = lock_even_if_waiting(core, id).await?;
    refuse_if_waiting(&task).map(|()| (task, guard))
}

/// Like [`lock`], but refuses a waiting task only while it is being started, since a change would then be lost.
pub(crate) async fn lock_even_if_waiting(core: &Core, id: &str) -> Result<(Arc<Task>, Guard)> {
    find_even_if_waiting(core, id)?;
    let guard = core.locks.tasks.lock(&TaskId::from(id)).await;
    let task = find_even_if_waiting(core, id)?;
    refuse_if_starting(&task).map(|()| (task, guard))
}

pub(crate) fn refuse_if_starting(task: &Task) -> Result<()> {
    let Some(claim) = task.waiting().and_then(|waiting| waiting.claim.as_ref()) else { return Ok(()) };
    let message = format!("the task {} is being started on {}", task.id, claim.machine);
    Err(Error::new(Code::TaskBusy, message).task(&task.id).hint("Try again once it has."))
}

/// The arguments of a `send` that delivers `prompt` unchanged. `None` if no command line could carry the text.
pub(crate) fn send_command(task: &TaskId, Prompt { text, cover, .. }: &Prompt) -> Option<Vec<String>> {
    let mut args: Vec<_> = ["api", "send", "--task-id", task.as_str(), "--plain"].map(String::from).into();
    args.extend(cover.report_request.map(|_| "--expect-report".to_owned()));
    match text.starts_with("--") {
        true => args.push(format!("--prompt={text}")),
        false => args.extend(["--prompt".to_owned(), text.to_owned()]),
    }
    (text.len() <= 100_000 && !text.contains('\0')).then_some(args)
}

pub(crate) fn require_own_branch(task: &Task) -> Result<()> {
    refuse_if_waiting(task)?;
    let message = match (task.workspace.backend, &task.workspace.owner) {
        (Backend::Worktree, _) => return Ok(()),
        (_, Some(owner)) => format!("this task works in the folder of {owner}, and has no branch of its own"),
        (Backend::Remote, _) => "this task's branch is on another machine".to_owned(),
        _ => "this task stands for a folder of yours, whose branch is not Rove's".to_owned(),
    };
    Err(Error::new(Code::MainTask, message).task(&task.id))
}

/// Copies a sandbox's commits into the repository. Call this before reading the task's branch there.
pub(crate) async fn export_if_sandboxed(git: &Git, task: &Task) -> Result<()> {
    if task.sandbox_dir().is_some() && task.folder().is_some() && task.has_own_branch() {
        let repo = Repo::open(git, &task.checkout().repo).await?;
        sandboxed::export(&repo, task.checkout()).await.map_err(|error| error.task(&task.id))?;
    }
    Ok(())
}

/// The repository that `--repo NAME` picks, or all of them if there is no name.
pub(crate) fn parts_named<'a>(task: &'a Task, name: Option<&str>) -> Result<Vec<TaskRepo<'a>>> {
    let (named, others): (Vec<_>, Vec<_>) =
        task.parts().into_iter().partition(|it| name.is_none_or(|name| it.name == name));
    if named.is_empty() {
        let names: Vec<_> = others.iter().map(|part| part.name).collect();
        let message = format!("the task has no repository {:?}; it has {}", name.unwrap_or_default(), names.join(", "));
        return Err(Error::new(Code::UnknownRepo, message).task(&task.id));
    }
    Ok(named)
}

pub(crate) fn no_worktree(task: &Task) -> Error {
    let error = Error::new(Code::NoWorktree, "the task has no worktree").task(&task.id);
    error.next(["api", "ensure-worktree", "--task-id", task.id.as_str()])
}

/// Suggests asking the agent to commit, which unlike `--force` loses nothing.
pub(crate) fn ask_to_commit(error: Error, task: &TaskId) -> Error {
    let request = "Commit the work in your worktree. Leave ignored files, such as .env, as they are, and name them.";
    error.next(["api", "send", "--task-id", task.as_str(), "--prompt", request])
}

/// Whether this node delivers messages for `address`. A message for a moving task waits in the outbox.
pub(crate) fn is_here(core: &Core, address: &Address) -> bool {
    let task = core.store.task(address.tab.task.as_str());
    task.map_or(address.node == *core.store.node_id(), |task| task.move_history.moving.is_none())
}
