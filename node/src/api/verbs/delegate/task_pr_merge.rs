use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::delegation::{find, pull};

pub(crate) async fn merge(call: Call, request: pb::TaskPrMergeRequest) -> Result<pb::TaskPrReply> {
    pull::merge(call.node, &find(call.node, &request.task_id).await?, &request).await
}
