use std::sync::Arc;

use rove_proto::pb::{self, RoutineCreateRequest, RoutineDeleteReply, RoutineReply, RoutineUpdateRequest};
use rove_proto::{Code, Error, Result};

use crate::call::Call;
use crate::fleet::link::Link;
use crate::fleet::resend::LINK_TIMEOUT;

pub(crate) async fn create(call: Arc<Call>, request: RoutineCreateRequest) -> Result<RoutineReply> {
    // A bound routine lives where its task does.
    let (link, repo) = match &request.target_task {
        Some(task) => call.place_beside(task, request.repo.as_deref()).await?,
        None => call.place_in_repo(request.repo.as_deref()).await?,
    };
    expect_responses(&call, &link).await?;
    call.ask(&link, &RoutineCreateRequest { repo, ..request }).await
}

pub(crate) async fn update(call: Arc<Call>, request: RoutineUpdateRequest) -> Result<RoutineReply> {
    let link = home_of(&call, &request.id).await?;
    if request.notify() {
        expect_responses(&call, &link).await?;
    }
    call.ask(&link, &request).await
}

pub(crate) async fn delete(call: Arc<Call>, request: pb::RoutineDeleteRequest) -> Result<RoutineDeleteReply> {
    let link = home_of(&call, &request.id).await?;
    let (reply, unasked) = (call.ask(&link, &request).await?, call.unasked_machines().await);
    if reply.deleted || !link.is_local() || unasked.is_empty() {
        return Ok(reply);
    }
    let message = format!("the routine is not here, and may be on {}, which could not be asked", unasked.join(", "));
    Err(Error::new(Code::MachineUnreachable, message).with(|error| error.unreachable_machines = unasked))
}

async fn home_of(call: &Call, routine: &str) -> Result<Arc<Link>> {
    let alias: String = call.plan(async { Ok(call.machine_of(Some(routine)).await?.alias.clone()) }).await?;
    call.hub.machine(&alias).await
}

/// A hub carries another machine's messages only to a tab that has given it work.
async fn expect_responses(call: &Call, link: &Link) -> Result<()> {
    let Some(owner) = call.caller.verified.as_ref().filter(|_| !link.is_local()) else { return Ok(()) };
    call.hub.store.record_dispatch(owner, &link.connection(None, LINK_TIMEOUT).await?.hello.node_id).await
}
