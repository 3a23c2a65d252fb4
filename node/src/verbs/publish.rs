use rove_proto::Result;
use rove_proto::pb::{PublishReply, PublishRequest};

use super::Call;
use crate::task::{self, publishing};

pub(super) async fn publish(call: Call, request: PublishRequest) -> Result<PublishReply> {
    let task = task::find(call.node, &request.task_id)?;
    let remote = request.remote.as_deref();
    publishing::publish(call.node, call.environment().await, &task, remote).await.map_err(|error| error.task(&task.id))
}
