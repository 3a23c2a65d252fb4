use std::sync::Arc;

use rove_proto::pb::{GatesReply, GatesRequest};
use rove_proto::{Result, rpc};

use crate::call::Call;
use crate::verbs::fleet_read::joined;

pub(crate) async fn gates(call: Arc<Call>, mut request: GatesRequest) -> Result<GatesReply> {
    if let Some(task) = &request.task_id {
        let link = call.machine_of(Some(task)).await?;
        if !call.narrow_by_repo(&link, task, &mut request.repo).await {
            return Ok(GatesReply::default());
        }
        return call.ask(&link, &request).await;
    }
    let mut all: GatesReply = rpc::decode(&joined(&call).await?)?;
    all.gates.sort_by(|one, other| one.raised_at.cmp(&other.raised_at));
    Ok(all)
}
