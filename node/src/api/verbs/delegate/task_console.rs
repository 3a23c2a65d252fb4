use rove_proto::{Result, pb};

use crate::features::delegation::{Delegations, find, view};
use crate::api::verbs::Call;

pub(crate) async fn task_console(call: Call, request: pb::TaskConsoleRequest, delegations: &'static Delegations) -> Result<pb::TaskConsoleReply> {
    Ok(view::console(delegations, &find(call.core, &request.task_id).await?).await)
}
