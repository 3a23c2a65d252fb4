use rove_proto::Result;
use rove_proto::pb::{EnsureWorktreeReply, EnsureWorktreeRequest};

use crate::api::verbs::Call;
use crate::tasks::{self, workspace};

pub(crate) async fn ensure_worktree(call: Call, request: EnsureWorktreeRequest) -> Result<EnsureWorktreeReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let task = workspace::ensure(call.core, &call.git().await, task).await?;
    Ok(EnsureWorktreeReply { worktree_path: task.checkout().path.to_string_lossy().into_owned() })
}
