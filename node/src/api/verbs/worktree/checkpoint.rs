use crate::api::verbs::prelude::*;
use crate::tasks::checkpoints;

pub(crate) async fn checkpoint(call: Call, request: pb::CheckpointRequest) -> Result<pb::CheckpointReply> {
    let git = call.git().await;
    let frozen = checkpoints::copy_now(call.core, &git, &request.task_id).await?;
    let history = checkpoints::open(call.core, &git, &request.task_id).await?;
    let taken = frozen.record(&history.owner.id, None).await?;
    Ok(pb::CheckpointReply {
        task_id: request.task_id,
        workspace_task_id: history.owner.id.to_string(),
        created: taken.created,
        checkpoint: Some(taken.checkpoint),
        uncaptured: taken.uncaptured,
    })
}
