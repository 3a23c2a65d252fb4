use crate::api::verbs::prelude::*;
use crate::features::row_tokens::RowTokens;
use crate::tasks::{landed, view};

pub(crate) async fn get_task(call: Call, request: pb::GetTaskRequest, tokens: &RowTokens) -> Result<pb::GetTaskReply> {
    let core = call.core;
    let task = landed::refreshed(core, core.store.task(&request.task_id)?).await;
    let sessions = core.host.inventory([&task.id]).await.ok();
    let liveness = view::liveness(core, &task, sessions.as_ref()).await;
    Ok(pb::GetTaskReply {
        task: Some(view::task(&task, call.machine.as_deref())),
        running: liveness.running,
        tabs: liveness.tabs,
        runnability: Some(liveness.runnability),
        activity: liveness.activity,
        row_tokens: tokens.of(&task.id),
    })
}
