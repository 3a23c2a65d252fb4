use crate::verbs::prelude::*;

pub(crate) async fn land_approve(call: Arc<Call>, request: pb::LandApproveRequest) -> Result<pb::LandApproveReply> {
    let reply = super::enqueue::ask_queue(&call, &request.task_id, &request).await?;
    super::enqueue::until_task_has_heard(&call, &request.task_id, |job| !job.phase().needs_a_person()).await;
    Ok(reply)
}
