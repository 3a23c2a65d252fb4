use rove_git::worktree::salvage::restore;

use super::salvage::{find_one, id_of};
use crate::api::verbs::prelude::*;

pub(crate) async fn salvage_restore(call: Call, request: pb::SalvageRestoreRequest) -> Result<pb::SalvageRestoreReply> {
    let git = call.git().await;
    let to = request.to.as_deref().map(|to| repos::path(to, &call.caller)).transpose()?;
    let kept = find_one(&call, &git, &request.id, request.repo.as_deref()).await?;
    let restored = restore::restore(&git, &kept, to).await?;
    Ok(pb::SalvageRestoreReply {
        id: id_of(&call, &kept),
        name: kept.name,
        machine: call.machine,
        path: restored.folder.to_string_lossy().into_owned(),
        branches: restored.branches,
        warnings: restored.warnings,
    })
}
