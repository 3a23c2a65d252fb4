use crate::api::verbs::prelude::*;
use crate::tasks::publishing;

pub(crate) async fn publish(call: Call, request: pb::PublishRequest) -> Result<pb::PublishReply> {
    let task = tasks::find(call.core, &request.task_id)?;
    let remote = request.remote.as_deref();
    publishing::publish(call.core, call.environment().await, &task, remote).await.map_err(|error| error.task(&task.id))
}
