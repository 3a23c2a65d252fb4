//! Lists and adopts the linked worktrees of a repository, whichever program made them.

use super::diff::MergeBase;
use super::for_check::is_check_worktree;
use super::{Checkout, entry};
use crate::repo::Head;
use crate::worktree::prelude::*;

#[derive(Default)]
pub struct LinkedWorktrees {
    pub worktrees: Vec<(Repo, Head)>,
    /// The names of git's entries for the worktrees that cannot be read.
    pub unreadable: Vec<String>,
}

/// Lists the worktrees, apart from those at the real paths in `known`, those for checks, and those that are gone.
pub async fn survey(repo: &Repo, known: &[PathBuf]) -> Result<LinkedWorktrees> {
    let mut linked = LinkedWorktrees::default();
    for entry in entry::all(repo).await? {
        if let Some(path) = &entry.worktree
            && (known.contains(path)
                || is_check_worktree(path)
                || tokio::fs::try_exists(path).await.is_ok_and(|exists| !exists))
        {
            continue;
        }
        let read = async {
            let worktree = Checkout::of_folder(entry.worktree.clone()?).open(repo).await.ok()?;
            let head = worktree.head().await.ok()?;
            worktree.is_linked().then_some((worktree, head))
        };
        match read.await {
            Some(found) => linked.worktrees.push(found),
            None => linked.unreadable.extend(entry.dir.file_name().map(|name| name.to_string_lossy().into_owned())),
        }
    }
    linked.worktrees.sort_by(|(one, _), (other, _)| one.root().cmp(other.root()));
    linked.unreadable.sort();
    Ok(linked)
}

/// The real paths that git has recorded for the worktrees, whether or not they exist.
pub async fn paths(repo: &Repo) -> Result<Vec<PathBuf>> {
    entry::worktree_paths(repo).await
}

/// Links worktrees to their renamed repository. Git finds the worktrees that have not moved by itself.
pub async fn repair(repo: &Repo, worktrees: &[PathBuf]) {
    let _guard = repo.lock(Lock::Worktrees).await;
    // Git repairs all that it can, and fails if any one cannot be repaired.
    if let Err(cause) = repo.write("worktree").args(["repair", "--"]).args(worktrees).run().await {
        tracing::warn!(repo = %repo.root().display(), "a worktree could not be repaired: {cause}");
    }
}

/// Describes an existing worktree. Its base is the branch of `repo`, as for a worktree that Rove cuts.
pub async fn describe(repo: &Repo, worktree: &Repo, head: Head, wanted: Option<String>) -> Result<Checkout> {
    let shown = worktree.root().display();
    let tip = head.commit.ok_or_else(|| Error::new(Code::UnbornBase, format!("{shown} has no commit yet")))?;
    let detached =
        || Error::new(Code::InvalidBranch, format!("{shown} is on no branch")).hint("Name one with --branch.");
    let branch = wanted.or(head.branch.clone()).ok_or_else(detached)?;
    if head.branch.as_ref() != Some(&branch) {
        repo.check_branch_name(&branch).await?;
        let _guard = repo.lock(Lock::Worktrees).await;
        match (repo.has_branch(&branch).await?, entry::checkout_on(repo, &branch).await?) {
            (true, None) => {}
            (true, Some(holder)) => {
                return Err(Error::new(Code::InvalidBranch, format!("the branch {branch} is checked out in {holder}")));
            }
            (false, _) if head.branch.is_some() => return Err(repo.missing_branch(&branch)),
            (false, _) => worktree.write("switch").args(["--quiet", "--create", &branch]).run().await?,
        }
    }
    let base_ref = repo.head().await?.branch.unwrap_or_default();
    let (repo, path) = (repo.root().to_owned(), worktree.root().to_owned());
    let checkout = Checkout { repo, branch, path, base_ref, base_commit: String::new() };
    let fork = MergeBase::of(worktree, &checkout, &tip).await?.filter(|fork| fork.name != checkout.branch);
    let MergeBase { name, commit } = fork.unwrap_or(MergeBase { name: tip.clone(), commit: tip });
    Ok(Checkout { base_ref: name, base_commit: commit, ..checkout })
}

/// Describes a branch that another program cut from `base`, or else from the branch of `repo`. Writes nothing.
pub async fn of_branch(repo: &Repo, branch: &str, path: PathBuf, base: Option<&str>) -> Result<Checkout> {
    let tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
    let root = repo.root().to_owned();
    let current = repo.head().await?.branch;
    let checkout = Checkout { repo: root, branch: branch.to_owned(), path, base_ref: tip.clone(), base_commit: tip };
    for name in [base, current.as_deref()].into_iter().flatten().filter(|name| *name != branch) {
        if let Ok(Some(base)) = repo.resolve(name).await
            && let Some(fork) = repo.read("merge-base").args([&base, &checkout.base_commit]).optional_text().await?
        {
            return Ok(Checkout { base_ref: name.to_owned(), base_commit: fork, ..checkout });
        }
    }
    Ok(checkout)
}
