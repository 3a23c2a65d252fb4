use crate::api::verbs::prelude::*;
use crate::tasks::session::queue::{self, QueueEdit};

pub(crate) async fn queue_cancel(call: Call, request: pb::QueueCancelRequest) -> Result<pb::QueueCancelReply> {
    let amendment = queue::amend(call.core, &request.id, None).await?;
    Ok(pb::QueueCancelReply { cancelled: matches!(amendment, QueueEdit::Made(..)) })
}
