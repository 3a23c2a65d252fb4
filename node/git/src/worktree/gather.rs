//! Commits what an agent left in a sandbox onto the task's branch, so that it can be exported and pushed.

use super::inventory::{Changes, ListingMode, once_ignored};
use super::{Checkout, sandboxed};
use crate::worktree::prelude::*;

const GITLINK: &str = "160000";

/// Points the branch at the checked-out work. Returns warnings about work that the branch does not have.
pub async fn gather(repo: &Repo, checkout: &Checkout) -> Result<Vec<&'static str>> {
    let clone = checkout.open(repo).await?;
    let name = format!("refs/heads/{}", checkout.branch);
    let mut warnings = commit_the_rest(&clone, checkout).await?;
    let Some(mut tip) = clone.head().await?.commit else { return Ok(warnings) };
    let (exported, own) = tokio::try_join!(repo.branch_tip(&checkout.branch), clone.branch_tip(&checkout.branch))?;
    // An agent may have amended an exported commit, or continued from an earlier commit on another branch.
    for (earlier, is_own) in [(own, true), (exported, false)] {
        let Some(earlier) = earlier.filter(|earlier| *earlier != checkout.base_commit) else { continue };
        if clone.ahead_behind(&tip, &earlier).await?.1 > 0 {
            let joined = clone.write("commit-tree").args(["--no-gpg-sign", "-p", &tip, "-p", &earlier, "-m"]);
            tip = joined.args(["Keep the commits that the agent set aside", &format!("{tip}^{{tree}}")]).text().await?;
            warnings.extend(
                is_own.then_some("The child left its branch. The result has the files of the one it ended on."),
            );
        }
    }
    clone.write("update-ref").args(["--", &name, &tip]).run().await?;
    clone.write("symbolic-ref").args(["HEAD", &name]).run().await?;

    let elsewhere =
        clone.read("rev-list").args(["-1", "--ignore-missing", "--branches", "refs/stash", "--not", &tip, "--"]);
    if !elsewhere.text().await?.is_empty() {
        warnings.push("The child left work on another branch or in a stash. It is not in the result; deleting the task salvages it.");
    }
    let added =
        clone.read("diff").args(["--raw", "--no-renames", "--diff-filter=A", &checkout.base_commit, &tip, "--"]);
    if added.lines().await?.iter().any(|line| line.split(' ').nth(1) == Some(GITLINK)) {
        warnings.push("The result has a link to another git repository, and none of that one's files.");
    }
    Ok(warnings)
}

async fn commit_the_rest(clone: &Repo, checkout: &Checkout) -> Result<Vec<&'static str>> {
    let changes = Changes::of(clone, Some(&checkout.base_commit), ListingMode::Quick).await?;
    let (mut unborn, mut warnings) = (Vec::new(), Vec::new());
    for path in &changes.uncommitted {
        let folder = clone.root().join(path);
        // Git lists a repository with a slash, and refuses to add anything at all beside one that has no commit.
        if path.as_os_str().as_encoded_bytes().ends_with(b"/")
            && !async { Repo::open(clone.git(), &folder).await?.tip("HEAD").await }.await.is_ok_and(|tip| tip.is_some())
        {
            unborn.push(path);
        }
    }
    if changes.uncommitted.len() > unborn.len() {
        once_ignored::all_but(clone.write("add"), changes.once_ignored.iter().chain(unborn.clone())).run().await?;
        sandboxed::commit(clone, "Commit what the agent left uncommitted").await?;
    }
    if !changes.once_ignored.is_empty() {
        warnings.push("The child took rules out of a .gitignore. The files that they ignored are not in the result; `worktree-diff` names them.");
    }
    if !unborn.is_empty() {
        warnings.push("The child made a git repository with no commit. Its files are not in the result; deleting the task salvages them.");
    }
    Ok(warnings)
}
