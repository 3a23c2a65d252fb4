use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::features::routines::view;

pub(crate) async fn runs(Call { node, .. }: Call, request: pb::RoutineRunsRequest) -> Result<pb::RoutineRunsReply> {
    let runs = node.store.runs(&node.store.routine(&request.id)?.id).await?;
    Ok(pb::RoutineRunsReply { runs: runs.into_iter().map(|run| view::run(node, run)).collect() })
}
