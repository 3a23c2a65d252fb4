//! Takes a file out of earlier checkpoints once it is ignored, so that pushing every ref does not publish it.
//!
//! The rule may be a mistake, so what they had of it becomes salvage, outside git.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rove_proto::ids::TaskId;
use rove_proto::pb::Checkpoint;
use rove_proto::{Describe, Result};

use super::is_tool_made;
use crate::workspace::checkpoint::{self, Capture};
use crate::workspace::difference::index_entry;
use crate::workspace::overlay::{self, Edit};
use crate::workspace::salvage::{self, Salvage};
use crate::workspace::snapshot::{Index, commit_command};
use crate::workspace::{disk, ignore_rules};

/// `previous` is the tree of the checkpoint before that of `now`.
pub(in crate::workspace) async fn withdraw(now: &Capture, owner: &TaskId, previous: &str) -> Result<()> {
    let worktree = &now.worktree;
    let mut dropped = overlay::edits(worktree, previous, &now.snapshot.files).await?;
    let still_there = disk::at(worktree.root(), move |root| {
        let is_file = |path: &Path| disk::is_file(&root.join(path));
        dropped
            .retain(|edit| edit.after.is_none() && is_file(&edit.path) && !edit.path.ancestors().skip(1).any(is_file));
        Ok(dropped)
    });
    let still_there = still_there.await.describe("look for newly ignored files")?;
    let ignored = ignore_rules::check(worktree, still_there.iter().map(|edit| &edit.path)).await?.ignored;
    if ignored.is_empty() {
        return Ok(());
    }
    let mut paths = ignored.clone();
    let work = disk::at(worktree.root(), move |root| {
        let folders: HashSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let is_cache = |folder: &&Path| *folder != Path::new("") && is_tool_made(&root.join(folder));
        let caches: Vec<_> = folders.into_iter().filter(is_cache).map(Path::to_owned).collect();
        paths.retain(|path| !disk::is_within(path, &caches));
        Ok(paths)
    });
    let (work, mut kept) = (work.await.describe("look for newly ignored files")?, HashSet::new());
    for earlier in checkpoint::list(worktree, owner).await? {
        let Some(head) = worktree.rev_parse(&format!("{}^", earlier.commit)).await? else { continue };
        // What was committed then is on the branch anyway.
        let mut going = overlay::edits(worktree, &head, &earlier.tree).await?;
        going.retain(|edit| edit.before.is_none() && ignored.contains(&edit.path));
        if !going.is_empty() {
            let precious: Vec<_> = going.iter().filter(|edit| work.contains(&edit.path)).collect();
            keep(now, precious.iter().copied().filter(|it| kept.insert((it.path.clone(), it.after.clone()))).collect())
                .await?;
            let named = earlier.uncaptured.iter().cloned().chain(precious.iter().map(|edit| now.show(&edit.path)));
            rewrite_without(now, &earlier, head, &going, named.collect()).await?;
        }
    }
    Ok(())
}

async fn keep(now: &Capture, files: Vec<&Edit>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let entries: Vec<OsString> =
        files.iter().filter_map(|edit| Some(index_entry(edit.after.as_ref()?, &edit.path))).collect();
    let mut index = Index::holding(&now.worktree, entries).await?;
    let folder = index.scratch_folder().await?;
    overlay::in_full(index.command("checkout-index")).args(["--all", "--prefix"]).arg(folder.join("")).run().await?;
    // It is moved whole, so no link that a sandbox has put in it is followed.
    if disk::holds(&folder, Path::is_symlink).await {
        return Err(rove_proto::Error::internal("the files were not checked out"));
    }
    let (salvage, fallback) = (Salvage::new(&now.checkout.branch), salvage::folder_beside(&folder));
    let moved = salvage.move_files(now.worktree.git(), &now.checkout.repo, &folder, vec![PathBuf::new()], fallback);
    moved.await?.failure.map_or(Ok(()), Err).describe("keep the files that are ignored now")
}

async fn rewrite_without(
    now: &Capture,
    earlier: &Checkpoint,
    head: String,
    going: &[Edit],
    left_out: Vec<String>,
) -> Result<()> {
    let (worktree, mut index) = (&now.worktree, Index::holding(&now.worktree, Vec::new()).await?);
    overlay::in_full(index.command("read-tree")).arg(&earlier.tree).run().await?;
    let remove = overlay::in_full(index.command("update-index")).args(["--force-remove", "-z", "--stdin"]);
    remove.input(going.iter().map(|edit| &edit.path)).run().await?;
    let tree = index.write_tree().await?;
    let subject = worktree.read("rev-list").args(["-1", "--no-commit-header", "--format=%s", &earlier.commit, "--"]);
    let message = checkpoint::message(subject.text().await?.trim_end(), &left_out);
    // A further parent would hold what was staged, which may be the same file.
    let commit = commit_command(worktree, &tree, &[head], &message).env("GIT_COMMITTER_DATE", &earlier.at);
    let commit = commit.text().await?;
    checkpoint::update_refs(worktree, [format!("update {}", earlier.r#ref), commit, earlier.commit.clone()]).await
}
