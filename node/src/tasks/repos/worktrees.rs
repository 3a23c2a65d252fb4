//! Which task a folder belongs to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rove_proto::{Result, blocking};

use crate::model::Task;
use crate::tasks::Core;

/// The task whose worktree `folder` is or lies in, and the real path of that worktree. `folder` has no link in it.
pub(crate) async fn task_around(core: &Core, folder: &Path) -> Result<Option<(Arc<Task>, PathBuf)>> {
    let mut tasks = core.store.tasks();
    tasks.retain(|task| task.has_own_branch());
    let folder = folder.to_owned();
    blocking(move || {
        let mut found = Vec::new();
        for task in &tasks {
            let parts = task.parts();
            let tops = parts.iter().filter_map(|part| part.checkout.path.canonicalize().ok());
            found.extend(tops.filter(|top| folder.starts_with(top)).map(|top| (task.clone(), top)));
        }
        // One worktree may lie inside another.
        Ok(found.into_iter().max_by_key(|(_, top)| top.as_os_str().len()))
    })
    .await
}
