use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, pull, view};

pub(crate) async fn task_pr_ready(call: Call, request: pb::TaskPrReadyRequest) -> Result<pb::TaskPrReply> {
    let delegation = find(call.core, &request.task_id).await?;
    let make_ready = async {
        view::status(call.core, &delegation, None).require_completed()?;
        pull::of(call.core, &delegation).await?.make_ready(delegation.task.as_str()).await
    };
    let readied = make_ready.await;
    let detail = json!({"task_id": request.task_id, "error": readied.as_ref().err().map(audit::failure)});
    audit::record(&call.core.home, "pr_ready", detail).await;
    readied
}
