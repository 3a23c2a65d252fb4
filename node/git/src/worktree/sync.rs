//! Merges a task's base into its worktree.

use super::difference::differences;
use super::merge::run_step;
use super::plan::merge_in_memory;
use super::receiver::{hidden_edits_in_the_way, ignored_files_in_the_way, unfinished_operation};
use super::{Checkout, Merge, merge_message, some_of, uncommitted_files};
use crate::repo::Head;
use crate::worktree::prelude::*;

/// A merge of the base, checked so that nothing in the worktree is in its way.
pub struct PendingSync<'a> {
    checkout: &'a Checkout,
    base: &'a pb::Revision,
    worktree: Repo,
    conflicts: Option<Vec<String>>,
    /// Used to undo a clean merge after a crash. A merge with conflicts is meant to stay unfinished.
    pub record: Option<Merge>,
}

fn dirty(checkout: &Checkout, what: String) -> Error {
    Error::new(Code::SyncWorktreeDirty, format!("{} {what}", checkout.path.display()))
}

impl<'a> PendingSync<'a> {
    /// `None` if there is nothing to merge.
    pub async fn new(repo: &Repo, checkout: &'a Checkout, base: &'a pb::Revision) -> Result<Option<Self>> {
        let worktree = checkout.open(repo).await?;
        if let Some(operation) = unfinished_operation(&worktree).await? {
            let busy = dirty(checkout, format!("is in the middle of a {operation}"));
            return Err(busy.hint("Finish it or abort it first."));
        }
        let files = uncommitted_files(&worktree, &checkout.base_commit).await?;
        if !files.is_empty() {
            let refusal = dirty(checkout, format!("has uncommitted changes: {}", some_of(&files)));
            return Err(refusal.hint("Commit them first.").files(files));
        }
        let Head { branch, commit } = worktree.head().await?;
        let head = commit.ok_or_else(|| repo.missing_branch(&checkout.branch))?;
        let rebased = Checkout { base_ref: base.name.clone(), ..checkout.clone() };
        super::sandboxed::move_base(repo, &worktree, &rebased, &base.commit).await?;
        if worktree.ahead_behind(&head, &base.commit).await?.1 == 0 {
            return Ok(None);
        }
        let (tree, conflicts) = merge_in_memory(&worktree, &head, &base.commit).await?;
        let merged = differences(&worktree, &head, &tree).await?;
        let hidden = super::shown(hidden_edits_in_the_way(&worktree, &merged).await?);
        if !hidden.is_empty() {
            let what = format!("has edits that git does not show, and the merge would overwrite: {}", some_of(&hidden));
            return Err(dirty(checkout, what).files(hidden));
        }
        let overwritten = super::shown(ignored_files_in_the_way(&worktree, &merged).await?);
        if !overwritten.is_empty() {
            let what = format!("has ignored files that the merge would overwrite: {}", some_of(&overwritten));
            return Err(dirty(checkout, what).files(overwritten));
        }
        // A sandbox runs no hook that could refuse, and its git folder is never touched from outside.
        let branch = branch.filter(|_| conflicts.is_none() && checkout.sandbox_dir().is_none());
        let record =
            branch.map(|name| Merge::syncing(&worktree, pb::Revision { name, commit: head }, base.clone(), tree));
        Ok(Some(Self { checkout, base, worktree, conflicts, record }))
    }

    pub async fn merge(self) -> Result<()> {
        let Self { checkout, base, worktree, conflicts, .. } = self;
        let options = ["--quiet", "--no-edit", "--no-autostash", "--ff", "--no-squash", "--commit", "--message"];
        let merge = worktree.write("merge").args(options).arg(merge_message(&base.name, &checkout.branch));
        match (run_step(merge.arg(&base.commit)).await, conflicts) {
            (Ok(()), _) => Ok(()),
            (Err(_), Some(files)) if unfinished_operation(&worktree).await?.is_some() => {
                let message = format!("{} conflicts with {} in {}", base.name, checkout.branch, some_of(&files));
                let folder = checkout.path.display().to_string();
                let place = if checkout.sandbox_dir().is_some() { "the sandbox" } else { &folder };
                let hint = format!("Resolve them in {place} and commit, or run `git merge --abort` there.");
                Err(Error::new(Code::SyncConflict, message).hint(hint).files(files))
            }
            (Err(refusal), _) => {
                // A hook refused. If the merge never began, there is nothing to abort.
                let _ = worktree.write("merge").arg("--abort").run().await;
                Err(refusal)
            }
        }
    }
}
