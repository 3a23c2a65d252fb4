use rove_proto::pb::RoutineDeleteReply;

use super::routine_update::home_of;
use crate::verbs::prelude::*;

pub(crate) async fn routine_delete(call: Arc<Call>, request: pb::RoutineDeleteRequest) -> Result<RoutineDeleteReply> {
    let link = home_of(&call, &request.id).await?;
    let (reply, unasked) = (call.ask(&link, &request).await?, call.unasked_machines().await);
    if reply.deleted || !link.is_local() || unasked.is_empty() {
        return Ok(reply);
    }
    let message = format!("the routine is not here, and may be on {}, which could not be asked", unasked.join(", "));
    Err(Error::new(Code::MachineUnreachable, message).with(|error| error.unreachable_machines = unasked))
}
