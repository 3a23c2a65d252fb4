use rove_proto::pb::SendRequest;

use crate::features::remote_workspace::reads::if_empty;
use crate::verbs::prelude::*;

/// A claim of success is checked here, since the sender's branch and the receiver may be on different machines.
pub(crate) async fn send(call: Arc<Call>, request: SendRequest) -> Result<Bytes> {
    let opening = request.prompt.trim_start().get(.."succeeded:".len());
    let claims_success = !request.allow_empty && opening.is_some_and(|it| it.eq_ignore_ascii_case("succeeded:"));
    if let Some(own) = call.caller.verified.as_ref().filter(|_| claims_success)
        && let Some(empty) = if_empty(&call, &own.task_id).await
    {
        return Err(Error::empty_success(&empty.task_id, &empty.branch, call.again_with("allow-empty")));
    }
    pass_on(&call).await
}
