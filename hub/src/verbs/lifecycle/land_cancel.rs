use crate::verbs::prelude::*;

pub(crate) async fn land_cancel(call: Arc<Call>, request: pb::LandCancelRequest) -> Result<pb::LandCancelReply> {
    let reply = super::enqueue::ask_queue(&call, &request.task_id, &request).await?;
    super::enqueue::until_task_has_heard(&call, &request.task_id, |job| job.phase().is_over()).await;
    Ok(reply)
}
