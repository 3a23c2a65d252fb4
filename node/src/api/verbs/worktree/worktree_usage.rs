use std::cmp::Reverse;

use futures_util::stream;
use rove_git::worktree::usage::usage;

use crate::api::verbs::prelude::*;

/// Tasks walked at once.
const PARALLELISM: usize = 4;

pub(crate) async fn worktree_usage(call: Call, request: pb::WorktreeUsageRequest) -> Result<pb::WorktreeUsageReply> {
    let git = call.git().await;
    let tasks = call.task_or_all(request.task_id.as_deref())?;
    let owners = tasks.into_iter().filter(|task| task.workspace.backend == Backend::Worktree);
    let rows: Vec<_> = owners.map(|task| measure(&git, task)).collect();
    let mut tasks: Vec<_> = stream::iter(rows).buffered(PARALLELISM).collect().await;
    tasks.retain(|row| row.checkouts.iter().any(|checkout| checkout.exists != Some(false)));
    if let Some(id) = request.task_id.filter(|_| tasks.is_empty()) {
        return Err(Error::new(Code::NoWorktree, "the task has no worktree of its own on disk").task(id));
    }
    tasks.sort_by_key(|row| Reverse(row.bytes));
    let bytes = tasks.iter().map(|row| row.bytes).sum();
    let ignored_bytes = tasks.iter().map(|row| row.ignored_bytes).sum();
    Ok(pb::WorktreeUsageReply { tasks, bytes, ignored_bytes, unreachable: Vec::new() })
}

async fn measure(git: &Git, task: Arc<Task>) -> pb::TaskUsage {
    let mut checkouts = Vec::new();
    for part in task.parts() {
        if let Some(folder) = part.folder() {
            checkouts.push(usage(git, folder).await);
        }
    }
    pb::TaskUsage {
        task_id: task.id.to_string(),
        title: task.title.clone(),
        branch: task.checkout().branch.clone(),
        archived: task.archived,
        status: task.status.into(),
        updated_at: time::iso(task.updated_at),
        bytes: checkouts.iter().map(|checkout| checkout.bytes).sum(),
        ignored_bytes: checkouts.iter().map(|checkout| checkout.ignored_bytes).sum(),
        checkouts,
        machine: None,
    }
}
