use rove_proto::Result;
use rove_proto::pb::{GetTaskReply, GetTaskRequest};

use crate::api::verbs::Call;
use crate::tasks::{landed, view};

pub(crate) async fn get_task(Call { node, machine, .. }: Call, request: GetTaskRequest) -> Result<GetTaskReply> {
    let task = landed::refreshed(node, node.store.task(&request.task_id)?).await;
    let sessions = node.host.inventory([&task.id]).await.ok();
    let liveness = view::liveness(node, &task, sessions.as_ref()).await;
    Ok(GetTaskReply {
        task: Some(view::task(node, &task, machine.as_deref())),
        running: liveness.running,
        tabs: liveness.tabs,
        runnability: Some(liveness.runnability),
        activity: liveness.activity,
        row_tokens: node.tokens.of(&task.id),
    })
}
