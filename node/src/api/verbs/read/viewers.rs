use rove_proto::Result;
use rove_proto::pb::{self, Viewer};

use crate::api::verbs::Call;
use crate::features::front_ends::FrontEnds;

pub(crate) async fn viewers(
    Call { core, .. }: Call,
    request: pb::ViewersRequest,
    front_ends: &'static FrontEnds,
) -> Result<pb::ViewersReply> {
    request.task_id.as_deref().map(|id| core.store.task(id)).transpose()?;
    let is_wanted = |it: &Viewer| !it.task_id.is_empty() && request.task_id.as_ref().is_none_or(|id| *id == it.task_id);
    Ok(pb::ViewersReply { viewers: front_ends.viewers(is_wanted) })
}
