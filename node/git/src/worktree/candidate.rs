//! The commits that a landing queue makes in memory, and the refs that hold what waits in it.

use super::difference::differences;
use super::plan::{commit_tree, merge_in_memory};
use super::prelude::*;
use super::{LandPlan, MergeKind, merge_message, shown, squash_message};

const HELD: &str = "refs/rove/landing/";
/// What Rove runs or copies unasked, so that only a person may change it.
const GUARDED: [&str; 2] = [".rove", ".worktreeinclude"];

/// Commits the plan's tree on top of its target. No ref moves, and no hook runs.
pub async fn commit(
    repo: &Repo,
    plan: &LandPlan,
    branch: &str,
    kind: MergeKind,
    message: Option<&str>,
) -> Result<String> {
    let (base, mut message) = (plan.target.commit.as_str(), message.map(str::to_owned));
    if message.is_none() && kind == MergeKind::Squash {
        let others: Vec<_> = plan.squashed.as_deref().into_iter().chain([base]).collect();
        message = squash_message(repo, &plan.tip, &others).await?;
    }
    let message = message.unwrap_or_else(|| merge_message(branch, plan.target.name()));
    let parents = if kind == MergeKind::Squash { &[base][..] } else { &[base, &plan.tip] };
    commit_tree(repo, &plan.tree, parents, &message).await
}

/// The changed files that need a person's approval. Letter case does not count, as on some file systems.
pub async fn guarded_changes(repo: &Repo, from: &str, to: &str) -> Result<Vec<String>> {
    let is_guarded =
        |path: &PathBuf| path.iter().next().is_some_and(|top| GUARDED.iter().any(|it| top.eq_ignore_ascii_case(it)));
    Ok(shown(differences(repo, from, to).await?.into_iter().map(|file| file.path).filter(is_guarded)))
}

/// Whether `tip` has the changes of `commit`, if only by a squash or a rebase.
pub async fn holds_changes_of(repo: &Repo, tip: &str, commit: &str) -> bool {
    if repo.reaches(tip, commit).await {
        return true;
    }
    let merged = merge_in_memory(repo, tip, commit).await;
    matches!((merged, repo.tree_of(tip).await), (Ok((merged, None)), Ok(own)) if merged == own)
}

/// Whether `commit` has no change of its own for the branch at `tip`.
pub async fn has_nothing_for(repo: &Repo, tip: &str, commit: &str) -> Result<bool> {
    let Some(fork) = repo.merge_base(tip, commit).await? else { return Ok(false) };
    Ok(repo.tree_of(&fork).await? == repo.tree_of(commit).await?)
}

/// The changes from `base` to `tip`, for reading. A huge file is only named, so that it crowds out no other.
pub async fn readable_diff(repo: &Repo, base: &str, tip: &str) -> Result<String> {
    const MOST_BYTES: usize = 32 << 20;
    let diff = repo.read("diff").config("core.bigFileThreshold=2m").args(super::diff::PLAIN_PATCH);
    Ok(String::from_utf8_lossy(&diff.args([base, tip, "--"]).at_most(MOST_BYTES).await?.bytes).into_owned())
}

/// The files in which `commit` conflicts with `tip`.
pub async fn conflicts(repo: &Repo, tip: &str, commit: &str) -> Result<Vec<String>> {
    Ok(merge_in_memory(repo, tip, commit).await?.1.unwrap_or_default())
}

/// Keeps each task's commit from being pruned, whatever becomes of its branch. `None` lets go of it.
pub async fn hold(repo: &Repo, commits: &[(&TaskId, Option<&str>)]) -> Result<()> {
    let records = commits.iter().flat_map(|(task, commit)| match commit {
        Some(commit) => vec![format!("update {HELD}{task}"), (*commit).to_owned(), String::new()],
        None => vec![format!("delete {HELD}{task}"), String::new()],
    });
    // A hub that has restarted sends an offer again, while the first may still be under way.
    let update = repo.write("update-ref").config("core.filesRefLockTimeout=10000");
    update.args(["-z", "--stdin"]).input(records.collect::<Vec<_>>()).run().await
}
