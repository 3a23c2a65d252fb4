use rove_proto::{Result, pb};
use rove_runtime::audit;
use serde_json::json;

use crate::api::verbs::Call;
use crate::features::delegation::{find, pull};

pub(crate) async fn ready(call: Call, request: pb::TaskPrReadyRequest) -> Result<pb::TaskPrReply> {
    let readied = pull::make_ready(call.node, &find(call.node, &request.task_id).await?).await;
    let detail = json!({"task_id": request.task_id, "error": readied.as_ref().err().map(audit::failure)});
    audit::record(&call.node.home, "pr_ready", detail).await;
    readied
}
