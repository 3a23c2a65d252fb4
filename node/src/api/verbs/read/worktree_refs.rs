use rove_git::worktree::listing;

use super::worktree_views::ViewedRepo;
use crate::api::verbs::prelude::*;

pub(crate) async fn worktree_refs(call: Call, request: pb::WorktreeRefsRequest) -> Result<pb::WorktreeRefsReply> {
    let viewed = ViewedRepo::find(&call, &request.task_id, request.repo.as_deref()).await?;
    listing::refs(&viewed.open(&call).await?).await
}
