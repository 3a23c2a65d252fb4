//! Takes a file out of earlier checkpoints once it is ignored, so that pushing every ref does not publish it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rove_proto::ids::TaskId;
use rove_proto::pb::Checkpoint;
use rove_proto::{Describe, Result};

use crate::git::Repo;
use crate::workspace::snapshot::{Index, commit_command};
use crate::workspace::{checkpoint, disk, overlay, rewind};

/// `previous` and `latest` are the trees of the two newest checkpoints.
pub(in crate::workspace) async fn withdraw(
    worktree: &Repo,
    owner: &TaskId,
    previous: &str,
    latest: &str,
) -> Result<()> {
    let mut dropped = overlay::edits(worktree, previous, latest).await?;
    let still_there = disk::at(worktree.root(), move |root| {
        let is_file = |path: &Path| disk::is_file(&root.join(path));
        dropped
            .retain(|edit| edit.after.is_none() && is_file(&edit.path) && !edit.path.ancestors().skip(1).any(is_file));
        Ok(dropped)
    });
    let still_there = still_there.await.describe("look for newly ignored files")?;
    let ignored = rewind::ignored(worktree, still_there.iter()).await?;
    if !ignored.is_empty() {
        for earlier in checkpoint::list(worktree, owner).await? {
            rewrite_without(worktree, &earlier, &ignored).await?;
        }
    }
    Ok(())
}

async fn rewrite_without(worktree: &Repo, earlier: &Checkpoint, ignored: &HashSet<PathBuf>) -> Result<()> {
    let parents = worktree.read("rev-parse").arg(format!("{}^@", earlier.commit)).lines().await?;
    let Some(head) = parents.first() else { return Ok(()) };
    // What was committed then is on the branch anyway.
    let added = overlay::edits(worktree, head, &earlier.tree).await?.into_iter().filter(|edit| edit.before.is_none());
    let paths: Vec<PathBuf> = added.map(|edit| edit.path).filter(|path| ignored.contains(path)).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let mut index = Index::holding(worktree, Vec::new()).await?;
    overlay::in_full(index.command("read-tree")).arg(&earlier.tree).run().await?;
    let remove = overlay::in_full(index.command("update-index")).args(["--force-remove", "-z", "--stdin"]);
    remove.input(paths).run().await?;
    let tree = index.write_tree().await?;
    let message = worktree.read("rev-list").args(["-1", "--no-commit-header", "--format=%B", &earlier.commit, "--"]);
    let message = message.text().await?;
    // A further parent holds what was staged, which may be the same file.
    let commit =
        commit_command(worktree, &tree, &parents[..1], message.trim_end()).env("GIT_COMMITTER_DATE", &earlier.at);
    let commit = commit.text().await?;
    checkpoint::update_refs(worktree, [format!("update {}", earlier.r#ref), commit, earlier.commit.clone()]).await
}
