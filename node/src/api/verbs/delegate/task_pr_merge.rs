use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::delegation::{after_end, find};

pub(crate) async fn task_pr_merge(call: Call, request: pb::TaskPrMergeRequest) -> Result<pb::TaskPrReply> {
    after_end::merge(call.core, &find(call.core, &request.task_id).await?, &request).await
}
