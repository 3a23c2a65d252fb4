use super::salvage::{find_one, id_of};
use crate::api::verbs::prelude::*;

pub(crate) async fn salvage_drop(call: Call, request: pb::SalvageDropRequest) -> Result<pb::SalvageDropReply> {
    let git = call.git().await;
    let kept = find_one(&call, &git, &request.id, request.repo.as_deref()).await?;
    let residue = kept.destroy(&git).await?;
    tracing::info!(name = kept.name, "dropped salvage");
    Ok(pb::SalvageDropReply { id: id_of(&call, &kept), name: kept.name, machine: call.machine, dropped: true, residue })
}
