use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::delegation::{Delegations, find, view};

pub(crate) async fn task_console(
    call: Call,
    request: pb::TaskConsoleRequest,
    delegations: &'static Delegations,
) -> Result<pb::TaskConsoleReply> {
    Ok(view::console(delegations, &find(call.core, &request.task_id).await?).await)
}
