//! Measures how much work a worktree and its branch hold. A value that cannot be measured is `None`, never zero.

use rove_os::sandbox::SandboxDir;

use super::inventory::{Inventory, once_ignored};
use super::snapshot::Index;
use super::{Checkout, LandPlan, Target, TaskCommits, entry, published_part, shown};
use crate::repo::{Head, status};
use crate::worktree::prelude::*;

/// Counts the uncommitted files.
pub async fn changes(git: &Git, worktree: &Path) -> Option<pb::Changes> {
    if !disk::check(worktree, disk::is_checkout).await {
        return None;
    }
    let mut counts = pb::Changes::default();
    for change in status(git.read(worktree, "status")).await.ok()? {
        *(if change.is_deletion() { &mut counts.deleted } else { &mut counts.added }) += 1;
    }
    Some(counts)
}

/// The uncommitted files, apart from worktrees inside the checkout and files that have been ignored since `base`.
pub async fn uncommitted_files(repo: &Repo, base: &str) -> Result<Vec<String>> {
    let inner = async {
        if SandboxDir::of(repo.root()).is_some() { Ok(Vec::new()) } else { entry::worktree_paths(repo).await }
    };
    let (mut changes, worktrees) = tokio::try_join!(status(repo.read("status")), inner)?;
    let untracked: Vec<_> = changes.iter().filter(|it| it.is_untracked()).map(|it| it.path.clone()).collect();
    if !untracked.is_empty() {
        let withheld = once_ignored::among(&Index::of(repo).await?, Some(base), untracked).await?;
        changes.retain(|it| !(it.is_untracked() && it.path.ancestors().any(|entry| withheld.contains(entry))));
    }
    Ok(shown(changes.iter().map(|change| &change.path).filter(|path| !worktrees.contains(&repo.root().join(path)))))
}

/// The ignored files that are somebody's work, and not what a tool makes.
pub async fn ignored_work(repo: &Repo, checkout: &Checkout) -> Result<Vec<String>> {
    Ok(shown(Inventory::take(&checkout.open(repo).await?, checkout).await?.own.ignored))
}

/// Compares the commit that the worktree is on with its base, whichever branch that is.
pub async fn measure(repo: &Repo, checkout: &Checkout) -> pb::Base {
    let (tip, head) = tip(repo, checkout).await;
    let measured = async {
        let tip = tip?;
        let holder = checkout.holder(repo).await.ok()?;
        let Checkout { base_ref, base_commit, branch, .. } = checkout;
        let target = Target::find(repo, base_ref, base_commit, branch).await.ok()?;
        let published = published_part(repo, &holder, &target, &tip).await;
        let commits = TaskCommits { tip, base_ref, base_commit, published, earlier: None };
        let plan = LandPlan::new(&holder, target, commits).await.ok()?;
        Some(plan.measure(&holder).await)
    };
    pb::Base { head, ..measured.await.unwrap_or_default() }
}

/// The commit of the task's branch in `holder`, and the name of the worktree's HEAD if that is something else. If an
/// agent has renamed the branch, the worktree's commit is used.
pub async fn tips(repo: &Repo, holder: &Repo, checkout: &Checkout) -> (Option<String>, Option<String>) {
    match tip(repo, checkout).await {
        (commit, None) => (commit, None),
        (commit, head) => (holder.branch_tip(&checkout.branch).await.map_or(None, |own| own.or(commit)), head),
    }
}

/// The worktree's HEAD, with its name if an agent has renamed the branch or left it. Without a worktree, the branch.
async fn tip(repo: &Repo, checkout: &Checkout) -> (Option<String>, Option<String>) {
    let head = match repo.head_of(&checkout.path).await {
        Some(head) => Ok(head),
        None => match checkout.open(repo).await {
            Ok(worktree) => worktree.head().await,
            // The repository's branch may lag behind a sandbox that cannot be read.
            Err(_) if checkout.holder(repo).await.is_err() => return (None, None),
            Err(_) => return (repo.branch_tip(&checkout.branch).await.ok().flatten(), None),
        },
    };
    let Ok(Head { branch, commit }) = head else { return (None, None) };
    match branch {
        Some(branch) => (commit, Some(branch).filter(|name| *name != checkout.branch)),
        None => (commit.clone(), commit),
    }
}

/// The commit that the worktree is on, or without one the branch's.
pub async fn head(repo: &Repo, checkout: &Checkout) -> Option<String> {
    tip(repo, checkout).await.0
}

/// Also checks files that the index tells git to skip. A worktree that cannot be read counts as changed.
pub async fn differs_from_head(git: &Git, worktree: &Path, counts_new_files: bool) -> bool {
    let listed = async {
        let index = Index::of(&Repo::open(git, worktree).await?).await?;
        let untracked = if counts_new_files { "--untracked-files=normal" } else { "--untracked-files=no" };
        index.command("status").args(["--porcelain", untracked]).bytes().await
    };
    !listed.await.is_ok_and(|listed| listed.is_empty())
}

/// Whether a file holds an edit that git does not show, as when a clean filter drops it.
pub async fn has_hidden_edits(git: &Git, worktree: &Path) -> bool {
    let hidden = async { super::inventory::hidden_edits(&Repo::open(git, worktree).await?, None).await };
    !hidden.await.is_ok_and(|hidden| hidden.is_empty())
}

/// A warning if the worktree has commits that landing the task's branch would leave out. `is_first` says whether this
/// is the task's first repository, the only one whose branch `update` can change.
pub async fn stray_warning(repo: &Repo, checkout: &Checkout, is_first: bool) -> Option<String> {
    let (Some(tip), Some(head)) = tip(repo, checkout).await else { return None };
    let repo = checkout.holder(repo).await.ok()?;
    let own = repo.branch_tip(&checkout.branch).await.ok().flatten();
    let (ahead, _) = repo.ahead_behind(&tip, own.as_ref().unwrap_or(&checkout.base_commit)).await.ok()?;
    let remedy = match checkout.sandbox_dir() {
        Some(_) => "to bring that out, have the sandbox merge it into the task's branch",
        None if !is_first => "to land that too, switch the worktree back to the task's branch, and merge it there",
        None if head == tip => "to land that instead, run `git switch -c NAME` there, and then `update --branch NAME`",
        None => "to land that instead, give it to `update --branch`",
    };
    (ahead > 0)
        .then(|| format!("the worktree is on {head}, with {ahead} commit(s) that {} lacks; {remedy}", checkout.branch))
}

pub async fn current_branch(repo: &Repo, checkout: &Checkout) -> Option<String> {
    checkout.open(repo).await.ok()?.head().await.ok()?.branch
}
