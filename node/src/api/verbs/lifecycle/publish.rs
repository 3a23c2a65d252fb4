use rove_proto::Result;
use rove_proto::pb::{PublishReply, PublishRequest};

use crate::api::verbs::Call;
use crate::tasks::{self, publishing};

pub(crate) async fn publish(call: Call, request: PublishRequest) -> Result<PublishReply> {
    let task = tasks::find(call.core, &request.task_id)?;
    let remote = request.remote.as_deref();
    publishing::publish(call.core, call.environment().await, &task, remote).await.map_err(|error| error.task(&task.id))
}
