use crate::api::verbs::prelude::*;

pub(crate) async fn init_approve(call: Call, request: pb::InitApproveRequest) -> Result<pb::InitApproveReply> {
    let task = tasks::find(call.core, &request.task_id)?;
    task.folder().ok_or_else(|| tasks::no_worktree(&task))?;
    let script = session::init::approve(call.core, &task).await.map_err(|error| error.task(&task.id))?;
    let repo = task.checkout().repo.to_string_lossy().into_owned();
    Ok(pb::InitApproveReply { ok: true, task_id: request.task_id, repo, script })
}
