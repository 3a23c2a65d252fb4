//! Keeps and deletes the local copy of another machine's task branch that `land --here` leaves.

use rove_git::repo::Lock;
use rove_git::worktree::branch;

use crate::tasks::prelude::*;

/// A git setting of the branch, which is renamed and deleted with it. It holds the task's id and the commit.
const MARK: &str = "rove-copy-of";

/// Points a branch at `tip`: the task's earlier copy, else its own name, else that name with the machine `from` added.
pub(crate) async fn keep(repo: &Repo, task: &str, from: &str, tip: &pb::Revision) -> Result<String> {
    let _lock = repo.lock(Lock::Worktrees).await;
    let commit = tip.commit.as_str();
    for (name, earlier) in unchanged(repo, task).await? {
        // Git refuses to move a branch that is checked out.
        let advance = repo.write("branch").args(["--force", "--no-track", "--", &name, commit]);
        if repo.reaches(commit, &earlier).await && advance.run().await.is_ok() {
            return mark(repo, name, task, commit).await;
        }
    }
    let wanted = &tip.name;
    let numbered = (2..100).map(|number| format!("{wanted}-{from}-{number}"));
    for name in [wanted.clone(), format!("{wanted}-{from}")].into_iter().chain(numbered) {
        match repo.branch_tip(&name).await? {
            Some(own) if own == commit => return Ok(name),
            Some(_) => {}
            None => {
                repo.write("branch").args(["--no-track", "--", &name, commit]).run().await?;
                return mark(repo, name, task, commit).await;
            }
        }
    }
    Err(Error::new(Code::InvalidBranch, format!("every name like {wanted} is taken")))
}

/// Deletes the task's copies, except any that somebody has committed to.
pub(crate) async fn delete(repo: &Repo, task: &str) -> Result<Vec<pb::BranchFate>> {
    let mut fates = Vec::new();
    for (name, _) in unchanged(repo, task).await? {
        let kept_reason = branch::delete(repo, &name, true).await.err().map(|cause| cause.message.clone());
        fates.push(pb::BranchFate { branch: name, deleted: kept_reason.is_none(), kept_reason, ..Default::default() });
    }
    Ok(fates)
}

async fn mark(repo: &Repo, name: String, task: &str, commit: &str) -> Result<String> {
    let (key, value) = (format!("branch.{name}.{MARK}"), format!("{task} {commit}"));
    repo.write("config").args(["--", &key, &value]).run().await?;
    Ok(name)
}

/// The name and the commit of each of the task's copies that is still where Rove put it.
async fn unchanged(repo: &Repo, task: &str) -> Result<Vec<(String, String)>> {
    let (pattern, suffix) = (format!("^branch\\..*\\.{MARK}$"), format!(".{MARK}"));
    let listed = repo.read("config").args(["--local", "--get-regexp", &pattern]).optional_text().await?;
    let mut copies = Vec::new();
    for line in listed.unwrap_or_default().lines() {
        let [key, owner, commit] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let Some(name) = key.strip_prefix("branch.").and_then(|rest| rest.strip_suffix(&suffix)) else { continue };
        if owner == task && repo.branch_tip(name).await?.as_deref() == Some(commit) {
            copies.push((name.to_owned(), commit.to_owned()));
        }
    }
    Ok(copies)
}
