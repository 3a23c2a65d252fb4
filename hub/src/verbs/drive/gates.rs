use crate::verbs::fleet_read::joined;
use crate::verbs::prelude::*;

pub(crate) async fn gates(call: Arc<Call>, mut request: pb::GatesRequest) -> Result<pb::GatesReply> {
    if let Some(task) = &request.task_id {
        let link = machine_of(&call, Some(task)).await?;
        if !narrow_by_repo(&call, &link, task, &mut request.repo).await {
            return Ok(pb::GatesReply::default());
        }
        return call.ask(&link, &request).await;
    }
    let mut all: pb::GatesReply = rpc::decode(&joined(&call).await?)?;
    all.gates.sort_by(|one, other| one.raised_at.cmp(&other.raised_at));
    Ok(all)
}
