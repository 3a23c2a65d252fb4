//! The tasks that have just been deleted, so that a repeated `delete` gets the same outcome. Kept only in memory.

use std::time::Instant;

use rove_git::worktree::Removal;
use rove_runtime::prelude::*;

use crate::model::{DeleteScope, Task, is_child_of};

/// How long, and for how many tasks, a second `delete` can still ask for the branch.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

const MAX_REMEMBERED: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Deleted {
    pub removal: Removal,
    pub branches: Vec<pb::BranchFate>,
}

#[derive(Default)]
pub(crate) struct RecentlyDeleted(parking_lot::Mutex<VecDeque<DeletedTask>>);

#[derive(Clone)]
pub(crate) struct DeletedTask {
    pub task: Arc<Task>,
    pub scope: DeleteScope,
    pub outcome: Deleted,
    at: Instant,
}

impl RecentlyDeleted {
    pub(crate) fn add(&self, task: &Task, scope: DeleteScope, outcome: &Deleted) {
        let task = Arc::new(Task { prompt: None, ..task.clone() });
        let mut all = self.0.lock();
        all.retain(|gone| gone.task.id != task.id);
        all.truncate(MAX_REMEMBERED - 1);
        all.push_front(DeletedTask { task, scope, outcome: outcome.clone(), at: Instant::now() });
    }

    pub(crate) fn find(&self, id: &str) -> Option<DeletedTask> {
        self.0.lock().iter().find(|gone| gone.task.id.as_str() == id && gone.at.elapsed() < REMEMBERED_FOR).cloned()
    }

    /// The task's id, after those of its children if `cascade` is set. Empty if the task is not remembered.
    pub(crate) fn family(&self, id: &str, cascade: bool) -> Vec<TaskId> {
        let Some(DeletedTask { task, .. }) = self.find(id) else { return Vec::new() };
        let all = self.0.lock();
        let children = all.iter().filter(|gone| cascade && is_child_of(&gone.task, &task.id));
        children.map(|gone| gone.task.id.clone()).chain([task.id.clone()]).collect()
    }
}
