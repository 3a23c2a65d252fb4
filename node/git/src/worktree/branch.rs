//! Deletes a task's branch, locally and on its remote, without leaving a commit unreachable.

use rove_proto::repo_id::scrub_urls;

use super::salvage::Salvage;
use crate::worktree::prelude::*;

/// Deletes a branch if git allows it. With `force`, unmerged commits go under a salvage ref first, which is returned.
pub async fn delete(repo: &Repo, branch: &str, force: bool) -> Result<Option<pb::BranchAnchor>> {
    let _guard = repo.lock(Lock::Worktrees).await;
    let Some(commit) = repo.branch_tip(branch).await? else { return Ok(None) };
    let delete = |flag| repo.write("branch").config("advice.forceDeleteBranch=false").args([flag, "--", branch]).run();
    match delete("-d").await {
        Err(_) if force && super::entry::checkout_on(repo, branch).await?.is_none() => {
            let r#ref = Salvage::new(branch).keep(repo, &commit).await?;
            delete("-D").await.map(|()| Some(pb::BranchAnchor { r#ref, commit }))
        }
        deleted => deleted.map(|()| None),
    }
}

/// Deletes a branch whose commits up to `commit` have been merged on another machine.
pub async fn delete_merged(repo: &Repo, branch: &str, commit: &str) -> Result<Option<pb::BranchAnchor>> {
    let turn = repo.lock(Lock::Worktrees).await;
    if repo.branch_tip(branch).await?.as_deref() == Some(commit) {
        return repo.write("branch").args(["-D", "--", branch]).run().await.map(|()| None);
    }
    drop(turn);
    delete(repo, branch, true).await
}

pub async fn is_pushed(repo: &Repo, branch: &str) -> bool {
    let unpushed = format!("{branch}@{{upstream}}..refs/heads/{branch}");
    repo.read("rev-list").args(["-1", &unpushed, "--"]).text().await.is_ok_and(|commits| commits.is_empty())
}

/// Deletes the branch on the remote that it tracks, or else on `origin`. Also returns the ref that keeps commits which
/// only the remote had.
pub async fn delete_remote(repo: &Repo, branch: &str) -> (pb::RemoteFate, Option<String>) {
    let tracked = repo.read("config").args(["--get", &format!("branch.{branch}.remote")]).optional_text().await;
    let name = tracked.ok().flatten().filter(|name| name != ".").unwrap_or_else(|| "origin".to_owned());
    let mut kept = None;
    let deleted = async {
        let full_name = format!("refs/heads/{branch}");
        let tip = tip_on_remote(repo, &name, &full_name).await?;
        // Keep the remote's commits: somebody else may have pushed, and the local branch may be deleted because it was
        // pushed.
        if !repo.has_history_of(&tip).await? {
            repo.fetch_objects(&name, &full_name).await?;
        }
        let others = ["-1", &tip, "--not", &format!("--exclude={branch}"), "--branches", "--tags", "--"];
        if !repo.read("rev-list").args(others).text().await?.is_empty() {
            kept = Some(Salvage::new(branch).keep(repo, &tip).await?);
        }
        let lease = format!("--force-with-lease={full_name}:{tip}");
        repo.write("push").args(["--quiet", &lease, "--delete", "--", &name, &full_name]).run().await
    };
    let error = deleted.await.err().map(|error| scrub_urls(&error.message));
    (pb::RemoteFate { name: scrub_urls(&name), deleted: error.is_none(), error }, kept)
}

/// Fails if the remote has no such branch, or has it as its default.
async fn tip_on_remote(repo: &Repo, remote: &str, full_name: &str) -> Result<String> {
    let listed = repo.read("ls-remote").args(["--symref", "--", remote, "HEAD", full_name]).lines().await?;
    if listed.contains(&format!("ref: {full_name}\tHEAD")) {
        return Err(Error::new(Code::InvalidBranch, format!("it is the default branch of {remote}")));
    }
    let tip = listed.iter().find_map(|line| line.strip_suffix(full_name)?.strip_suffix('\t'));
    tip.map(str::to_owned).ok_or_else(|| Error::new(Code::MissingRef, format!("{remote} has no such branch")))
}
