//! Merging a task's base into its worktree.

use rove_proto::{Code, Error, Result, pb};

use super::merge::differences;
use super::plan::merge_in_memory;
use super::receiver::{ignored_files_in_the_way, unfinished_operation};
use super::{Checkout, merge_message, some_of, uncommitted_files};
use crate::git::Repo;

/// Returns whether there was nothing to merge.
pub(crate) async fn sync(repo: &Repo, checkout: &Checkout, base: &pb::Revision) -> Result<bool> {
    let pb::Revision { name: base_ref, commit: base } = base;
    let worktree = checkout.open(repo).await?;
    let dirty = |what: String| Error::new(Code::SyncWorktreeDirty, format!("{} {what}", checkout.path.display()));
    if let Some(operation) = unfinished_operation(&worktree).await? {
        return Err(dirty(format!("is in the middle of a {operation}")).hint("Finish it or abort it first."));
    }
    let files = uncommitted_files(&worktree).await?;
    if !files.is_empty() {
        return Err(dirty(format!("has uncommitted changes: {}", some_of(&files)))
            .hint("Commit them first.")
            .files(files));
    }
    let head = worktree.head().await?.commit.ok_or_else(|| repo.missing_branch(&checkout.branch))?;
    let rebased = Checkout { base_ref: base_ref.clone(), ..checkout.clone() };
    super::sandboxed::move_base(repo, &worktree, &rebased, base).await?;
    if worktree.ahead_behind(&head, base).await?.1 == 0 {
        return Ok(true);
    }
    let (tree, conflicts) = merge_in_memory(&worktree, &head, base).await?;
    let doomed = ignored_files_in_the_way(&worktree, &differences(&worktree, &head, &tree).await?).await?;
    if !doomed.is_empty() {
        let doomed = super::shown(doomed);
        return Err(
            dirty(format!("has ignored files that the merge would overwrite: {}", some_of(&doomed))).files(doomed)
        );
    }
    let merge =
        worktree.write("merge").args(["--quiet", "--no-edit", "--no-autostash", "--ff", "--no-squash", "--commit"]);
    match (merge.args(["--message", &merge_message(base_ref, &checkout.branch), base]).run().await, conflicts) {
        (Ok(()), _) => Ok(false),
        (Err(_), Some(files)) if unfinished_operation(&worktree).await?.is_some() => {
            let message = format!("{base_ref} conflicts with {} in {}", checkout.branch, some_of(&files));
            let place = checkout.site().map_or_else(|| checkout.path.display().to_string(), |_| "the sandbox".into());
            let hint = format!("Resolve them in {place} and commit, or run `git merge --abort` there.");
            Err(Error::new(Code::SyncConflict, message).hint(hint).files(files))
        }
        (Err(refusal), _) => {
            // A hook said no. If the merge never began, there is nothing to abort.
            let _ = worktree.write("merge").arg("--abort").run().await;
            Err(refusal)
        }
    }
}
