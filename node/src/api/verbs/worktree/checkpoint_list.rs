use rove_git::worktree::checkpoint;

use crate::api::verbs::prelude::*;
use crate::tasks::checkpoints;

pub(crate) async fn checkpoint_list(call: Call, request: pb::CheckpointListRequest) -> Result<pb::CheckpointListReply> {
    let git = call.git().await;
    let history = checkpoints::open(call.core, &git, &request.task_id).await?;
    let checkout = history.owner.checkout();
    let repo = checkout.holder(&Repo::open(&git, &checkout.repo).await?).await?;
    let failure = history.owner.workspace.checkpoint_failure.as_ref();
    Ok(pb::CheckpointListReply {
        task_id: request.task_id,
        workspace_task_id: history.owner.id.to_string(),
        checkpoints: checkpoint::list(&repo, &history.owner.id).await?,
        warnings: Vec::from_iter(failure.map(|cause| format!("the last turn got no checkpoint: {cause}"))),
    })
}
