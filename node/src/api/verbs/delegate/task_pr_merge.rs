use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, pull, view};

pub(crate) async fn task_pr_merge(call: Call, request: pb::TaskPrMergeRequest) -> Result<pb::TaskPrReply> {
    let delegation = find(call.core, &request.task_id).await?;
    view::status(call.core, &delegation, None).require_mergeable()?;
    let verified = delegation.verified_head().unwrap_or_default();
    let reply = pull::of(call.core, &delegation).await?.merge(&request, verified, &delegation.branch).await?;
    // The task may have been deleted.
    let _ = call.core.store.update_task(&delegation.task, |task| task.status = pb::TaskStatus::Done).await;
    Ok(reply)
}
