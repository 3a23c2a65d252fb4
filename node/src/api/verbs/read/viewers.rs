use crate::api::verbs::prelude::*;

pub(crate) async fn viewers(
    call: Call,
    request: pb::ViewersRequest,
    front_ends: &FrontEnds,
) -> Result<pb::ViewersReply> {
    request.task_id.as_deref().map(|id| call.core.store.task(id)).transpose()?;
    let is_wanted =
        |it: &pb::Viewer| !it.task_id.is_empty() && request.task_id.as_ref().is_none_or(|id| *id == it.task_id);
    Ok(pb::ViewersReply { viewers: front_ends.viewers(is_wanted) })
}
