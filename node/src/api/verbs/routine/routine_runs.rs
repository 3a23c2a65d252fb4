use crate::api::verbs::prelude::*;
use crate::features::routines::view;

pub(crate) async fn routine_runs(call: Call, request: pb::RoutineRunsRequest) -> Result<pb::RoutineRunsReply> {
    let runs = call.core.store.runs(&call.core.store.routine(&request.id)?.id).await?;
    Ok(pb::RoutineRunsReply { runs: runs.into_iter().map(|run| view::run(call.core, run)).collect() })
}
