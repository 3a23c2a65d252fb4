//! What a caller can do with a delegated task's pull request once the task has ended.

use rove_proto::{Result, pb};

use super::pull::of;
use super::view;
use crate::model::delegation::Delegation;
use crate::tasks::Core;

pub(crate) async fn make_ready(core: &Core, delegation: &Delegation) -> Result<pb::TaskPrReply> {
    view::status(core, delegation, None).require_completed()?;
    of(core, delegation).await?.make_ready(delegation.task.as_str()).await
}

pub(crate) async fn merge(
    core: &Core,
    delegation: &Delegation,
    request: &pb::TaskPrMergeRequest,
) -> Result<pb::TaskPrReply> {
    view::status(core, delegation, None).require_mergeable()?;
    let verified = delegation.verified_head().unwrap_or_default();
    let reply = of(core, delegation).await?.merge(request, verified, &delegation.branch).await?;
    // The task may have been deleted.
    let _ = core.store.update_task(&delegation.task, |task| task.status = pb::TaskStatus::Done).await;
    Ok(reply)
}
