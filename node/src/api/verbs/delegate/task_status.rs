use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, view};

pub(crate) async fn task_status(call: Call, request: pb::TaskStatusRequest) -> Result<pb::TaskStatusReply> {
    Ok(view::status(call.core, &find(call.core, &request.task_id).await?, call.machine))
}
