use super::routine_create::expect_responses;
use crate::verbs::prelude::*;

pub(crate) async fn routine_update(call: Arc<Call>, request: pb::RoutineUpdateRequest) -> Result<pb::RoutineReply> {
    let link = home_of(&call, &request.id).await?;
    if request.notify() {
        expect_responses(&call, &link).await?;
    }
    call.ask(&link, &request).await
}

pub(super) async fn home_of(call: &Call, routine: &str) -> Result<Arc<Link>> {
    let alias: String = call.plan(async { Ok(machine_of(call, Some(routine)).await?.alias.clone()) }).await?;
    call.fleet.machine(&alias).await
}
