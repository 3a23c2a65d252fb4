use rove_proto::Result;
use rove_proto::pb::{self, Viewer};

use crate::api::verbs::Call;

pub(crate) async fn viewers(Call { node, .. }: Call, request: pb::ViewersRequest) -> Result<pb::ViewersReply> {
    request.task_id.as_deref().map(|id| node.store.task(id)).transpose()?;
    let is_wanted = |it: &Viewer| !it.task_id.is_empty() && request.task_id.as_ref().is_none_or(|id| *id == it.task_id);
    Ok(pb::ViewersReply { viewers: node.audience.viewers(is_wanted) })
}
