use rove_proto::pb::{GatesReply, GatesRequest};

use crate::verbs::fleet_read::joined;
use crate::verbs::prelude::*;

pub(crate) async fn gates(call: Arc<Call>, mut request: GatesRequest) -> Result<GatesReply> {
    if let Some(task) = &request.task_id {
        let link = machine_of(&call, Some(task)).await?;
        if !narrow_by_repo(&call, &link, task, &mut request.repo).await {
            return Ok(GatesReply::default());
        }
        return call.ask(&link, &request).await;
    }
    let mut all: GatesReply = rpc::decode(&joined(&call).await?)?;
    all.gates.sort_by(|one, other| one.raised_at.cmp(&other.raised_at));
    Ok(all)
}
