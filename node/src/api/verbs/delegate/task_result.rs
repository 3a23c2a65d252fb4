use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, view};

pub(crate) async fn task_result(call: Call, request: pb::TaskResultRequest) -> Result<pb::TaskResultReply> {
    let delegation = find(call.core, &request.task_id).await?;
    if !delegation.has_ended() {
        let status = view::status(call.core, &delegation, None).status().name();
        let early = Error::new(Code::NotReady, format!("the task is {status}, and has no result yet"));
        return Err(early.next(["api", "task-wait", "--task-id", &request.task_id]));
    }
    view::result(call.core, &delegation, call.machine).await
}
