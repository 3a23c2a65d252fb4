use crate::features::routing::plan_by_task;
use crate::verbs::prelude::*;

pub(crate) async fn routine_create(call: Arc<Call>, request: pb::RoutineCreateRequest) -> Result<pb::RoutineReply> {
    // A bound routine lives where its task does.
    let (link, repo) = match &request.target_task {
        Some(task) => plan_by_task(&call, task, request.repo.as_deref()).await?,
        None => plan_by_repo(&call, request.repo.as_deref()).await?,
    };
    expect_responses(&call, &link).await?;
    call.ask(&link, &pb::RoutineCreateRequest { repo, ..request }).await
}

/// A hub carries another machine's messages only to a tab that has given it work.
pub(super) async fn expect_responses(call: &Call, link: &Link) -> Result<()> {
    let Some(owner) = call.caller.verified.as_ref().filter(|_| !link.is_local()) else { return Ok(()) };
    call.fleet.store.record_dispatch(owner, &link.node_id().await?).await
}
