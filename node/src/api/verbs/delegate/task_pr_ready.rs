use rove_proto::{Result, pb};
use rove_runtime::audit;
use serde_json::json;

use crate::api::verbs::Call;
use crate::features::delegation::{after_end, find};

pub(crate) async fn task_pr_ready(call: Call, request: pb::TaskPrReadyRequest) -> Result<pb::TaskPrReply> {
    let readied = after_end::make_ready(call.core, &find(call.core, &request.task_id).await?).await;
    let detail = json!({"task_id": request.task_id, "error": readied.as_ref().err().map(audit::failure)});
    audit::record(&call.core.home, "pr_ready", detail).await;
    readied
}
