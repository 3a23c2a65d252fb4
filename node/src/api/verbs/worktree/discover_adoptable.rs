use rove_git::worktree;
use rove_git::worktree::linked::Linked;
use rove_proto::Result;
use rove_proto::pb::{self, DiscoverAdoptableReply, DiscoverAdoptableRequest};

use super::adoption::adoptable;
use crate::api::verbs::Call;

pub(crate) async fn discover_adoptable(
    call: Call,
    request: DiscoverAdoptableRequest,
) -> Result<DiscoverAdoptableReply> {
    let (repo, Linked { worktrees: found, unreadable }) = adoptable(&call, &request.repo).await?;
    let mut worktrees = Vec::new();
    for (worktree, head) in found {
        let changes = worktree::changes(repo.git(), worktree.root()).await;
        worktrees.push(pb::AdoptableWorktree {
            path: worktree.root().to_string_lossy().into_owned(),
            branch: head.branch,
            head: head.commit,
            dirty: changes.map(|changes| changes != pb::Changes::default()),
        });
    }
    Ok(DiscoverAdoptableReply { worktrees, unreadable })
}
