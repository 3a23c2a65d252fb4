use crate::api::verbs::prelude::*;
use crate::features::delegation::{Delegations, find, view};

pub(crate) async fn task_console(
    call: Call,
    request: pb::TaskConsoleRequest,
    delegations: &Delegations,
) -> Result<pb::TaskConsoleReply> {
    Ok(view::console(delegations, &find(call.core, &request.task_id).await?).await)
}
