use crate::verbs::prelude::*;

pub(crate) async fn set_active(call: Arc<Call>, request: pb::SetActiveRequest) -> Result<pb::SetActiveReply> {
    let pb::SetActiveRequest { task_id, none } = request;
    match (&task_id, none) {
        (None, false) => {
            return Err(Error::usage(Code::MissingFlag, "set-active", "set-active needs --task-id or --none"));
        }
        (Some(_), true) => return Err(Error::usage(Code::BadFlag, "set-active", "give --task-id or --none, not both")),
        _ => {}
    }
    let link = machine_of(&call, task_id.as_deref()).await?;
    call.plan(async { Ok(()) }).await?;
    if !call.is_retry() {
        link.first_attempt().await;
        if let Some(unknown) = task_id.as_ref().filter(|id| !link.read_mirror(|mirror| mirror.holds(id))) {
            return Err(Error::task_not_found(unknown));
        }
        call.fleet.set_active_task(task_id.clone()).await?;
    }
    Ok(pb::SetActiveReply { ok: true, active_task_id: task_id })
}
