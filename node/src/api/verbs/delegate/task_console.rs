use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::delegation::{find, view};

pub(crate) async fn console(call: Call, request: pb::TaskConsoleRequest) -> Result<pb::TaskConsoleReply> {
    Ok(view::console(call.node, &find(call.node, &request.task_id).await?).await)
}
