use crate::api::verbs::prelude::*;
use crate::features::landing_queue::advance;

/// The hub has brought the other machine's commit here.
pub(crate) async fn land_pull(call: Call, request: pb::LandPullRequest) -> Result<pb::LandPullReply> {
    if !rove_proto::targets::is_commit_id(request.tip()) {
        return Err(Error::new(Code::Unsupported, "only a hub can fetch another machine's branch"));
    }
    drop(call.core.locks.unfinished_merges.write().await);
    let repo = Repo::open(&call.git().await, request.repo().as_ref()).await?;
    let (commit, commits) = advance::catch_up(&repo, request.branch(), request.tip()).await?;
    let (repo, branch) = (request.repo.unwrap_or_default(), request.branch.unwrap_or_default());
    Ok(pb::LandPullReply { repo, branch, commit, commits, from: String::new() })
}
