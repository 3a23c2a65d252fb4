//! How tasks are related: by parent, by project, and by a shared folder. A child has no children of its own.

use crate::model::{Address, is_child_of};
use crate::tasks::prelude::*;

pub(crate) fn shares_folder_of(task: &Task, owner: &TaskId) -> bool {
    task.workspace.owner.as_ref() == Some(owner)
}

/// A task's children, and then the task.
pub(crate) fn family(core: &Core, task: &Arc<Task>) -> Vec<Arc<Task>> {
    let mut family = core.store.tasks();
    family.retain(|other| is_child_of(other, &task.id));
    family.push(task.clone());
    family
}

/// The other tasks that work in the folder of `owner`.
pub(crate) fn sharers(core: &Core, owner: &TaskId) -> Vec<Arc<Task>> {
    core.store.read(|cache| cache.tasks().filter(|task| shares_folder_of(task, owner)).cloned().collect())
}

/// The task that a new child of `id` goes under.
pub(crate) fn parent_for_child_of(core: &Core, id: &str) -> Result<Arc<Task>> {
    let task = core.store.task(id).map_err(|_| parent_not_found(id))?;
    super::find(core, task.top_level_id().as_str())
}

fn parent_not_found(id: &str) -> Error {
    Error::new(Code::ParentNotFound, format!("the task's machine has no task {id} to be its parent"))
        .next(["api", "list"])
}

/// Stores a new task. If its parent has gone or been nested since it was chosen, the tree stays one deep.
pub(crate) fn insert(tx: &mut Tx<'_>, task: Task) -> Result<Arc<Task>> {
    let parent = task.parent.as_ref().and_then(|parent| tx.task(parent).ok());
    tx.put_task(Task { parent: parent.map(|it| it.top_level_id().clone()), ..task })
}

/// Gives a task's folder to the oldest task that shares it and is staying, if there is one.
pub(crate) fn transfer_folder(tx: &mut Tx<'_>, id: &TaskId) -> Result<Arc<Task>> {
    let owner = tx.task(id)?;
    let sharers = tx.tasks_where(|task| shares_folder_of(task, id));
    let Some(heir) = sharers.iter().find(|task| !task.is_being_deleted()) else { return Ok(owner) };
    for task in sharers.iter().chain([&owner]) {
        let (backend, new_owner) = match task.id == heir.id {
            true => (owner.workspace.backend, None),
            false => (Backend::Shared, Some(heir.id.clone())),
        };
        tx.update_task(&task.id, |task| (task.workspace.backend, task.workspace.owner) = (backend, new_owner))?;
    }
    tx.task(id)
}

/// Removes a task's record. Its children move to the top level.
pub(crate) fn remove(tx: &mut Tx<'_>, id: &TaskId) -> Result<()> {
    transfer_folder(tx, id)?;
    for child in tx.tasks_where(|task| is_child_of(task, id)) {
        tx.update_task(&child.id, |child| child.parent = None)?;
    }
    tx.remove_task(id)
}

/// Moves a task into the tree of `under`, which becomes its dispatcher. `None` moves it to the top level.
pub(crate) fn nest(tx: &mut Tx<'_>, id: &TaskId, under: Option<Address>) -> Result<pb::Nesting> {
    let task = movable(tx, id)?;
    let (parent, dispatcher, followers) = match under {
        Some(address) => {
            let named = tx.task(&address.tab.task).map_err(|_| parent_not_found(address.tab.task.as_str()))?;
            if named.id == *id {
                return Err(Error::new(Code::ParentIsSelf, "a task cannot be its own parent").task(id));
            }
            if is_child_of(&named, id) {
                return Err(Error::new(Code::ParentCycle, format!("{} is a child of the task", named.id)).task(id));
            }
            (Some(named.top_level_id().clone()), Some(address), tx.tasks_where(|other| is_child_of(other, id)))
        }
        None => {
            let is_in_old_tree = |address: &Address| {
                let top = tx.task(&address.tab.task).ok().map(|it| it.top_level_id().clone());
                task.parent.is_some() && top == task.parent
            };
            (None, task.dispatcher.clone().filter(|address| !is_in_old_tree(address)), Vec::new())
        }
    };
    let mut moved = Vec::new();
    for mover in [&task].into_iter().chain(&followers) {
        tx.update_task(&mover.id, |mover| mover.parent.clone_from(&parent))?;
        moved.push(mover.id.to_string());
    }
    tx.update_task(id, |task| task.dispatcher.clone_from(&dispatcher))?;
    let (parent_task_id, dispatcher) = (parent.map(|id| id.to_string()), dispatcher.map(|it| (&it.tab).into()));
    Ok(pb::Nesting { parent_task_id, dispatcher, moved })
}

/// Lists a task and its children under another repository.
pub(crate) fn regroup(tx: &mut Tx<'_>, id: &TaskId, root: &Path, repo_id: Option<&str>) -> Result<pb::Regrouping> {
    let task = movable(tx, id)?;
    if !task.workspace.extras.is_empty() {
        return Err(Error::new(Code::TaskNotMovable, "the task has several repositories").task(id));
    }
    if let Some(parent) = &task.parent {
        let refusal = Error::new(Code::ChildNotMovable, format!("the task is a child of {parent}"));
        return Err(refusal.task(id).hint("Move that one, or add --parent none."));
    }
    if task.project() == root && !task.scratch {
        return Err(Error::new(Code::SameProject, format!("the task is in {} already", root.display())).task(id));
    }
    let mut moved = Vec::new();
    for mover in [task].into_iter().chain(tx.tasks_where(|other| is_child_of(other, id))) {
        tx.update_task(&mover.id, |mover| {
            mover.project = Some(root.to_owned()).filter(|root| *root != mover.checkout().repo);
            (mover.repo_id, mover.scratch) = (repo_id.map(str::to_owned), false);
        })?;
        moved.push(mover.id.to_string());
    }
    let note = "only the grouping has changed; folders, branches and terminals are where they were".to_owned();
    Ok(pb::Regrouping { repo: root.to_string_lossy().into_owned(), moved, note })
}

fn movable(tx: &Tx<'_>, id: &TaskId) -> Result<Arc<Task>> {
    let task = tx.task(id)?;
    if task.kind == TaskKind::Main {
        return Err(Error::new(Code::TaskNotMovable, "this task stands for the project's own checkout").task(id));
    }
    if task.routine.is_some() {
        return Err(Error::new(Code::TaskNotMovable, "this task belongs to a routine").task(id));
    }
    Ok(task)
}

/// The tasks that share the task's folder, and then the task itself.
pub(crate) fn tasks_in_folder(core: &Core, task: &Task) -> Vec<TaskId> {
    sharers(core, &task.id).iter().map(|sharer| sharer.id.clone()).chain([task.id.clone()]).collect()
}
