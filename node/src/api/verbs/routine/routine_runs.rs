use crate::api::verbs::prelude::*;
use crate::features::routines::view;

pub(crate) async fn routine_runs(
    Call { core, .. }: Call,
    request: pb::RoutineRunsRequest,
) -> Result<pb::RoutineRunsReply> {
    let runs = core.store.runs(&core.store.routine(&request.id)?.id).await?;
    Ok(pb::RoutineRunsReply { runs: runs.into_iter().map(|run| view::run(core, run)).collect() })
}
