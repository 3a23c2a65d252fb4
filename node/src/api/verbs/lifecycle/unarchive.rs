use rove_proto::Result;
use rove_proto::pb::{ArchiveReply, UnarchiveRequest};

use super::archiving::mark;
use crate::api::verbs::Call;

pub(crate) async fn unarchive(Call { core, .. }: Call, request: UnarchiveRequest) -> Result<ArchiveReply> {
    mark(core, request.task_id, false).await
}
