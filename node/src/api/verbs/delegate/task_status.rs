use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::delegation::{find, view};

pub(crate) async fn status(call: Call, request: pb::TaskStatusRequest) -> Result<pb::TaskStatusReply> {
    Ok(view::status(call.node, &find(call.node, &request.task_id).await?, call.machine))
}
