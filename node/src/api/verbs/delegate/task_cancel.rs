use crate::api::verbs::prelude::*;
use crate::features::delegation::{self, find, view};
use crate::model::delegation::Delegation;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn task_cancel(call: Call, request: pb::TaskCancelRequest) -> Result<pb::TaskStatusReply> {
    let core = call.core;
    let task = find(call.core, &request.task_id).await?.task;
    delegation::cancel(core, &task).await?;
    // After the timeout the reply says FINISHING, and the task goes on stopping.
    let _ = timeout(CANCEL_TIMEOUT, delegation::until(core, &task, Delegation::has_ended)).await;
    Ok(view::status(core, &find(core, &request.task_id).await?, call.machine))
}
