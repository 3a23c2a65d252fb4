//! Handles the submodule commits that a landing points at, which a merge does not bring along.

use super::LandPlan;
use super::difference::differences;
use crate::worktree::prelude::*;

struct SubmoduleUpdate {
    path: String,
    commit: String,
    /// The submodule in the checkout and in the task's worktree, where it is checked out.
    ours: Option<Repo>,
    theirs: Option<Repo>,
}

/// The updates whose commit no remote is known to have. `worktree` is the task's, if git may be run in it from here.
async fn unpushed(repo: &Repo, worktree: Option<&Path>, plan: &LandPlan) -> Result<Vec<SubmoduleUpdate>> {
    let mut updates = Vec::new();
    let has_any = disk::check(&repo.root().join(".gitmodules"), Path::exists).await
        || disk::check(&worktree.unwrap_or(repo.root()).join(".gitmodules"), Path::exists).await;
    if !has_any || plan.is_empty() {
        return Ok(updates);
    }
    for file in differences(repo, &plan.start_tree, &plan.tree).await? {
        let Some(commit) = file.submodule_commit().map(str::to_owned) else { continue };
        let ours = Repo::open(repo.git(), &repo.root().join(&file.path)).await.ok();
        let theirs = match worktree {
            Some(worktree) => Repo::open(repo.git(), &worktree.join(&file.path)).await.ok(),
            None => None,
        };
        if !is_pushed(theirs.as_ref(), &commit).await && !is_pushed(ours.as_ref(), &commit).await {
            updates.push(SubmoduleUpdate { path: file.path.display().to_string(), commit, ours, theirs });
        }
    }
    Ok(updates)
}

async fn is_pushed(submodule: Option<&Repo>, commit: &str) -> bool {
    match submodule {
        Some(submodule) => submodule.is_pushed(commit).await.unwrap_or(false),
        None => false,
    }
}

pub async fn warnings(repo: &Repo, worktree: Option<&Path>, plan: &LandPlan) -> Vec<String> {
    let warn = |SubmoduleUpdate { path, commit, .. }| {
        format!("the submodule {path} is set to {commit}, which its remote is not known to have; push that commit too")
    };
    unpushed(repo, worktree, plan).await.unwrap_or_default().into_iter().map(warn).collect()
}

/// Refuses a commit that neither the submodule nor its remote has, such as one that is only on another machine.
async fn require_from_remote(submodule: &Repo, path: &str, commit: &str) -> Result<()> {
    if submodule.tree_of(commit).await.is_ok() {
        return Ok(());
    }
    let fetched = submodule.write("fetch").args(["--quiet", "--no-tags", "--no-recurse-submodules"]).run().await;
    if submodule.tree_of(commit).await.is_ok() {
        return Ok(());
    }
    let why = if fetched.is_ok() { "its remote does not have it either" } else { "its remote could not be asked" };
    let message = format!("the task sets the submodule {path} to {commit}, which is not on this machine, and {why}");
    Err(Error::new(Code::MissingRef, message).hint("Push that commit from the task's submodule, and land again."))
}

/// Gives the checkout's submodules the commits that only the worktree's have, so that they can be updated.
pub async fn fetch(repo: &Repo, worktree: Option<&Path>, plan: &LandPlan) -> Result<()> {
    for SubmoduleUpdate { path, commit, ours, theirs } in unpushed(repo, worktree, plan).await? {
        let Some(ours) = ours else { continue };
        let is_in_worktree = match &theirs {
            Some(theirs) => theirs.tree_of(&commit).await.is_ok(),
            None => false,
        };
        let Some(theirs) = theirs.filter(|_| is_in_worktree) else {
            require_from_remote(&ours, &path, &commit).await?;
            continue;
        };
        let fetch = ours.write("fetch").config("protocol.file.allow=always").config("protocol.version=2");
        let fetch = fetch.args(["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--"]);
        fetch.arg(theirs.root()).arg(format!("{commit}:refs/rove/landed/{commit}")).run().await?;
    }
    Ok(())
}
