use rove_proto::Result;
use rove_proto::pb::{ArchiveReply, UnarchiveRequest};

use super::archive::set_archived;
use crate::api::verbs::Call;

pub(crate) async fn unarchive(Call { core, .. }: Call, request: UnarchiveRequest) -> Result<ArchiveReply> {
    set_archived(core, request.task_id, false).await
}
