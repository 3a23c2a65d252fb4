use std::sync::Arc;

use rove_proto::pb::{SetActiveReply, SetActiveRequest};
use rove_proto::{Code, Error, Result};

use crate::call::Call;

pub(crate) async fn set_active(
    call: Arc<Call>,
    SetActiveRequest { task_id, none }: SetActiveRequest,
) -> Result<SetActiveReply> {
    match (&task_id, none) {
        (None, false) => {
            return Err(Error::usage(Code::MissingFlag, "set-active", "set-active needs --task-id or --none"));
        }
        (Some(_), true) => return Err(Error::usage(Code::BadFlag, "set-active", "give --task-id or --none, not both")),
        _ => {}
    }
    let link = call.machine_of(task_id.as_deref()).await?;
    call.plan(async { Ok(()) }).await?;
    if !call.is_retry() {
        link.settled().await;
        if let Some(unknown) = task_id.as_ref().filter(|id| !link.read_mirror(|mirror| mirror.holds(id))) {
            return Err(Error::task_not_found(unknown));
        }
        call.hub.set_active_task(task_id.clone()).await?;
    }
    Ok(SetActiveReply { ok: true, active_task_id: task_id })
}
