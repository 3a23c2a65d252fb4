use crate::api::verbs::prelude::*;
use crate::features::row_tokens::RowTokens;
use crate::tasks::{landed, view};

pub(crate) async fn get_task(
    Call { core, machine, .. }: Call,
    request: pb::GetTaskRequest,
    row_tokens: &RowTokens,
) -> Result<pb::GetTaskReply> {
    let task = landed::refreshed(core, core.store.task(&request.task_id)?).await;
    let sessions = core.host.inventory([&task.id]).await.ok();
    let liveness = view::liveness(core, &task, sessions.as_ref()).await;
    Ok(pb::GetTaskReply {
        task: Some(view::task(&task, machine.as_deref())),
        running: liveness.running,
        tabs: liveness.tabs,
        runnability: Some(liveness.runnability),
        activity: liveness.activity,
        row_tokens: row_tokens.of(&task.id),
    })
}
