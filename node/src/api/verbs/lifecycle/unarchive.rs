use super::archive::set_archived;
use crate::api::verbs::prelude::*;

pub(crate) async fn unarchive(Call { core, .. }: Call, request: pb::UnarchiveRequest) -> Result<pb::ArchiveReply> {
    set_archived(core, request.task_id, false).await
}
