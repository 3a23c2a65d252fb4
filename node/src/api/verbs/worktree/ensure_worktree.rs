use crate::api::verbs::prelude::*;

pub(crate) async fn ensure_worktree(call: Call, request: pb::EnsureWorktreeRequest) -> Result<pb::EnsureWorktreeReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let task = workspace::ensure(call.core, &call.git().await, task).await?;
    Ok(pb::EnsureWorktreeReply { worktree_path: task.checkout().path.to_string_lossy().into_owned() })
}
