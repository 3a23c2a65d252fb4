//! Deleting a task's branch, here and on its remote, without leaving a commit unreachable.

use rove_proto::repo_id::scrub_urls;
use rove_proto::{Code, Error, Result, pb};

use super::salvage::Salvage;
use crate::Repo;
use crate::repo::Lock;

/// By git's rules, unless `force`. Then commits that git would have spared go under a ref, which is returned.
pub async fn delete(repo: &Repo, branch: &str, force: bool) -> Result<Option<pb::BranchAnchor>> {
    let _turn = repo.lock(Lock::Worktrees).await;
    let Some(commit) = repo.branch_tip(branch).await? else { return Ok(None) };
    let delete = |flag| repo.write("branch").config("advice.forceDeleteBranch=false").args([flag, "--", branch]).run();
    match delete("-d").await {
        Err(_) if force && super::entry::holder_of(repo, branch).await?.is_none() => {
            let r#ref = Salvage::new(branch).keep(repo, &commit).await?;
            delete("-D").await.map(|()| Some(pb::BranchAnchor { r#ref, commit }))
        }
        deleted => deleted.map(|()| None),
    }
}

/// For a branch at `commit`, all of whose commits a branch on another machine has taken.
pub async fn delete_merged(repo: &Repo, branch: &str, commit: &str) -> Result<Option<pb::BranchAnchor>> {
    let turn = repo.lock(Lock::Worktrees).await;
    if repo.branch_tip(branch).await?.as_deref() == Some(commit) {
        return repo.write("branch").args(["-D", "--", branch]).run().await.map(|()| None);
    }
    drop(turn);
    delete(repo, branch, true).await
}

/// Whether its upstream has all its commits.
pub async fn is_pushed(repo: &Repo, branch: &str) -> bool {
    let unpushed = format!("{branch}@{{upstream}}..refs/heads/{branch}");
    repo.read("rev-list").args(["-1", &unpushed, "--"]).text().await.is_ok_and(|commits| commits.is_empty())
}

/// On the remote that the branch tracks, and else on `origin`. Also returns the ref that keeps what only it had.
pub async fn delete_remote(repo: &Repo, branch: &str) -> (pb::RemoteFate, Option<String>) {
    let tracked = repo.read("config").args(["--get", &format!("branch.{branch}.remote")]).optional_text().await;
    let name = tracked.ok().flatten().filter(|name| name != ".").unwrap_or_else(|| "origin".to_owned());
    let mut kept = None;
    let deleted = async {
        let full_name = format!("refs/heads/{branch}");
        let tip = tip_on_remote(repo, &name, &full_name).await?;
        // Somebody else may have pushed to it, and the local branch may be about to go because the remote has its commits.
        if !repo.has_history_of(&tip).await? {
            let only_objects =
                ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--refmap="];
            repo.write("fetch").args(only_objects).args(["--", &name, &full_name]).run().await?;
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
