use rove_git::worktree::linked::{self, LinkedWorktrees};

use crate::api::verbs::prelude::*;
use crate::tasks::repos::RepoArgument;

pub(crate) async fn discover_adoptable(
    call: Call,
    request: pb::DiscoverAdoptableRequest,
) -> Result<pb::DiscoverAdoptableReply> {
    let (repo, LinkedWorktrees { worktrees: found, unreadable }) = adoptable(&call, &request.repo).await?;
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
    Ok(pb::DiscoverAdoptableReply { worktrees, unreadable })
}

pub(crate) async fn adoptable(call: &Call, repo: &str) -> Result<(Repo, LinkedWorktrees)> {
    let repo = RepoArgument::read(repo, &call.caller).await?.open(call.core, &call.git().await, false).await?;
    let mut known = known_folders(call).await?;
    // The worktrees of a bare repository are all linked, and the one that was named stands in for the primary.
    known.push(repo.root().to_owned());
    let found = linked::survey(&repo, &known).await?;
    Ok((repo, found))
}

/// The real paths of all tasks' folders.
pub(crate) async fn known_folders(call: &Call) -> Result<Vec<PathBuf>> {
    let tasks = call.core.store.tasks();
    blocking(move || {
        let parts = tasks.iter().flat_map(|task| task.parts());
        Ok(parts.map(|part| part.checkout.path.canonicalize().unwrap_or_else(|_| part.checkout.path.clone())).collect())
    })
    .await
}
