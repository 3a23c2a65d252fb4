//! Creates ("cuts") a worktree, completely or not at all.

use rustix::fs::{Access, access};

use super::entry::{self, WorktreeEntry};
use super::reserve::on_origin;
use super::{Checkout, remove};
use crate::worktree::prelude::*;

/// Does what `git worktree add` does, in two steps, so that only the quick step holds the repository's lock.
pub async fn cut(repo: &Repo, checkout: &Checkout, new_branch: bool) -> Result<()> {
    cut_with(repo, checkout, new_branch, fill(repo, &checkout.path)).await
}

/// Cuts a worktree on a new branch, with the files and the index of `original`.
pub async fn cut_as_copy(repo: &Repo, checkout: &Checkout, original: &Checkout) -> Result<()> {
    cut_with(repo, checkout, true, super::copy::fork(repo, original, checkout)).await
}

async fn cut_with(
    repo: &Repo,
    checkout: &Checkout,
    new_branch: bool,
    fill: impl Future<Output = Result<()>>,
) -> Result<()> {
    let Checkout { branch, path, base_commit, .. } = checkout;
    ensure_vacant(path).await?;
    let is_from_origin = !new_branch && ensure_branch(repo, branch).await?;
    if WorktreeEntry::find(repo, path).await?.is_some() {
        force_remove(repo, checkout).await?;
    }

    let registered = {
        let _guard = repo.lock(Lock::Worktrees).await;
        // Refuse before git does, so that the clean-up below only ever removes what this call made.
        ensure_vacant(path).await?;
        let add = repo.write("worktree").args(["add", "--quiet", "--no-checkout"]);
        if !new_branch {
            add.arg("--").arg(path).arg(branch).run().await
        } else if repo.has_branch(branch).await? {
            return Err(Error::new(Code::InvalidBranch, format!("a branch named {branch} already exists")));
        } else {
            // Tracking would write to the shared config, and aim a later push at the base.
            add.args(["--no-track", "-b", branch, "--"]).arg(path).arg(base_commit).run().await
        }
    };
    fail_point!("cut.registered");
    let filled = if registered.is_ok() { fill.await } else { registered };
    fail_point!("cut.filled");
    if filled.is_err()
        && let Err(error) = discard(repo, checkout, new_branch).await
    {
        tracing::warn!(path = %path.display(), %error, "cannot clean up after a failed cut");
    }
    if filled.is_err() && is_from_origin {
        // Git refuses if the branch has gained commits of its own, or a worktree.
        let _ = repo.write("branch").args(["--quiet", "--delete", "--", branch]).run().await;
    }
    filled
}

/// Makes a branch that only `origin` has, as `git switch` would. Returns whether it had to.
pub(super) async fn ensure_branch(repo: &Repo, branch: &str) -> Result<bool> {
    if repo.has_branch(branch).await? {
        return Ok(false);
    }
    let theirs = on_origin(branch);
    if repo.tip(&theirs).await?.is_none() {
        return Err(repo.missing_branch(branch));
    }
    let _guard = repo.lock(Lock::Worktrees).await;
    // Unlike `--track`, this does not fail in a clone that fetches only some branches.
    let make = repo.write("branch").config("branch.autoSetupMerge=true");
    make.args(["--quiet", "--", branch, &theirs]).run().await.map(|()| true)
}

async fn ensure_vacant(path: &Path) -> Result<()> {
    match disk::check(path, disk::is_vacant).await {
        true => Ok(()),
        false => Err(Error::new(Code::WorktreeNameTaken, format!("{} already exists", path.display()))),
    }
}

async fn fill(repo: &Repo, path: &Path) -> Result<()> {
    let git = repo.git();
    git.write(path, "reset").args(["--hard", "--quiet", "--no-recurse-submodules"]).run().await?;

    // Like git, look for the hook from the main checkout: a relative `core.hooksPath` is often an untracked folder.
    let hook = repo.root().join(repo.read("rev-parse").args(["--git-path", "hooks/post-checkout"]).text().await?);
    if disk::check(&hook, |hook| access(hook, Access::EXEC_OK).is_ok()).await {
        let head = git.read(path, "rev-parse").arg("HEAD").text().await?;
        git.hook(path, "post-checkout", &hook).args([&"0".repeat(head.len()), &head, "1"]).run().await?;
    }
    Ok(())
}

/// Undoes a cut that a crash stopped at any point. Safe to repeat.
pub async fn undo_cut(repo: &Repo, checkout: &Checkout, new_branch: bool) -> Result<()> {
    if let Some(sandbox_dir) = checkout.sandbox_dir() {
        return super::sandboxed::undo_cut(repo, checkout, &sandbox_dir, new_branch).await;
    }
    // Once the files were checked out, somebody may have edited them. If the folder is gone, an undo may have been
    // under way.
    let checked_out = WorktreeEntry::find(repo, &checkout.path).await?.is_some_and(|entry| entry.checked_out);
    if checked_out || disk::check(&checkout.path, disk::is_vacant).await {
        force_remove(repo, checkout).await?;
    }
    discard(repo, checkout, new_branch).await
}

/// Removes a worktree by force. No caller gets the result, so the log says what was salvaged.
async fn force_remove(repo: &Repo, checkout: &Checkout) -> Result<()> {
    let removal = remove(repo.git(), checkout, true).await?;
    if !removal.salvaged.is_empty() {
        tracing::warn!(path = %checkout.path.display(), salvaged = ?removal.salvaged, "kept what a worktree held");
    }
    Ok(())
}

async fn discard(repo: &Repo, checkout: &Checkout, new_branch: bool) -> Result<()> {
    let Checkout { branch, path, base_commit, .. } = checkout;
    // Git writes the entry before any file, so a folder with files and no entry belongs to somebody else.
    if let Some(entry) = WorktreeEntry::find(repo, path).await? {
        disk::remove(path).await?;
        entry.delete(repo).await?;
    }
    entry::delete_unfinished(repo, path).await?;

    let _guard = repo.lock(Lock::Worktrees).await;
    for folder in path.ancestors().take(2) {
        // This removes only an empty folder.
        let _ = tokio::fs::remove_dir(folder).await;
    }
    if new_branch
        && repo.branch_tip(branch).await?.as_ref() == Some(base_commit)
        && entry::checkout_on(repo, branch).await?.is_none()
    {
        repo.write("update-ref").args(["-d", "--", &format!("refs/heads/{branch}"), base_commit]).run().await?;
    }
    Ok(())
}

/// The folders outside the worktree that a commit in it writes to. Hooks and config are not among them.
pub async fn commit_dirs(git: &Git, checkout: &Checkout) -> Result<Vec<PathBuf>> {
    if let Some(sandbox_dir) = checkout.sandbox_dir() {
        return Ok(vec![sandbox_dir.git_dir()]);
    }
    let worktree = checkout.open_with(git).await?;
    let mut dirs = Vec::new();
    for name in ["objects", "refs/heads", "logs/refs/heads", "reftable", "lfs"] {
        let dir = worktree.common_dir().join(name);
        if disk::check(&dir, Path::is_dir).await {
            dirs.push(dir);
        }
    }
    dirs.extend(worktree.is_linked().then(|| worktree.git_dir().to_owned()));
    Ok(dirs)
}
