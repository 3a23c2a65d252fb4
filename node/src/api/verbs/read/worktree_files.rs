use rove_git::worktree::listing;

use super::worktree_views::ViewedRepo;
use crate::api::verbs::prelude::*;

pub(crate) async fn worktree_files(call: Call, request: pb::WorktreeFilesRequest) -> Result<pb::WorktreeFilesReply> {
    let viewed = ViewedRepo::find(&call, &request.task_id, request.repo.as_deref()).await?;
    listing::files(&viewed.open(&call).await?).await
}
