//! What follows the merges: the task is marked as landed, and its worktrees and branches are cleared away.

use std::time::Duration;

use rove_git::Git;
use rove_proto::pb::{self, RepoOutcome};
use rove_proto::{Code, Error, Result};

use super::branch::BranchToLand;
use super::{LandOptions, Lander, Progress, Subject, WorktreeAction, cleanup};
use crate::model::{Backend, Merged, Task, TaskRepo};
use crate::tasks::repos::copies;
use crate::tasks::{Core, landed};

impl Lander<'_> {
    pub(super) async fn finish(&self, legs: &[BranchToLand<'_>], progress: Progress) -> Result<pb::Landed> {
        let Progress { done: mut rows, merges, warnings, base_dir } = progress;
        let Some((first, head)) = legs.iter().zip(&rows).find(|(_, row)| row.commit.is_some()) else {
            let error = Error::new(Code::EmptyBranch, "none of the repositories has a commit to land");
            return Err(error.task(self.subject.id()).with(|error| error.repos = rows));
        };
        let mut landed = pb::Landed {
            ok: true,
            task_id: self.subject.id().to_string(),
            branch: first.branch().to_owned(),
            strategy: self.terms.strategy.into(),
            landed_on: head.landed_on().to_owned(),
            commit: head.commit().to_owned(),
            base_dir: base_dir.unwrap_or_else(|| first.report().base_dir),
            warnings,
            ..Default::default()
        };
        if let Subject::Own(task) = self.subject
            && let Err(cause) =
                landed::conclude(self.core, self.git, &task.id, [&landed.landed_on, &landed.commit], &[]).await
        {
            landed.warnings.push(format!("the merge stands, but the task is not marked as landed: {cause}"));
        }
        for (leg, row) in legs.iter().zip(&mut rows).rev() {
            match *leg {
                BranchToLand::Remote(id, remote_branch) => {
                    let branch = remote_branch.branch.clone().unwrap_or_default();
                    let tip = branch.commit.clone();
                    if let Ok(repo) = leg.open_base(self.git).await {
                        // The task's own machine keeps the commits that a squash did not take.
                        if self.terms.delete_branch {
                            let fates = copies::delete(&repo, id.as_str()).await.unwrap_or_default();
                            landed.warnings.extend(fates.into_iter().filter_map(|fate| fate.kept_reason));
                        } else if row.commit.is_some() {
                            let kept = copies::keep(&repo, id.as_str(), &remote_branch.machine, &branch).await;
                            landed.local_branch = kept.ok();
                        }
                    }
                    landed.machine = Some(remote_branch.machine.clone());
                    let merged = merges.iter().find(|merged| merged.part == remote_branch.part() as usize);
                    let there = pb::LandedThere {
                        part: remote_branch.part(),
                        tip,
                        on: merged.map(|merged| merged.on.clone()).unwrap_or_default(),
                        commit: row.commit().to_owned(),
                        fork: merged.map(|merged| merged.fork.clone()).unwrap_or_default(),
                    };
                    landed.merges.insert(0, there);
                }
                BranchToLand::Own(task, part) => {
                    let tip = merges.iter().find(|merged| merged.part == part.index).map(|merged| merged.tip.as_str());
                    row.cleanup = Some(clear(self.core, self.git, task, part, tip, self.terms).await);
                    landed.cleanup.clone_from(&row.cleanup);
                }
            }
        }
        Ok(pb::Landed { repos: if self.subject.has_several() { rows } else { Vec::new() }, ..landed })
    }
}

/// Clears a part away, unless its branch is no longer at `tip`.
async fn clear(
    core: &Core,
    git: &Git,
    task: &Task,
    part: TaskRepo<'_>,
    tip: Option<&str>,
    terms: &LandOptions,
) -> pb::Cleanup {
    let now = async {
        let repo = BranchToLand::Own(task, part).open_base(git).await.ok()?;
        part.checkout.holder(&repo).await.ok()?.branch_tip(&part.checkout.branch).await.ok()?
    };
    let is_whole = tip.zip(now.await).is_none_or(|(tip, now)| tip == now);
    if tip.is_some()
        && let Ok(repo) = BranchToLand::Own(task, part).open_base(git).await
    {
        let is_finished = is_whole && terms.afterwards == WorktreeAction::Remove;
        if let Err(cause) = landed::tell_dependants(core, &repo, &task.id, part, is_finished).await {
            tracing::warn!(task = %task.id, "the tasks that were cut from it keep their base: {cause}");
        }
    }
    if is_whole {
        return cleanup::clear(core, git, task, part, terms.afterwards, terms.delete_branch).await;
    }
    let reason = "its branch has moved on since the commit that was landed";
    pb::Cleanup {
        worktree: Some(cleanup::kept(reason)),
        branch_kept: terms.delete_branch.then(|| pb::BranchKept { reason: reason.to_owned() }),
        branch_anchor: None,
    }
}

/// Records what another machine has landed, and clears up. The caller holds the task's lock.
pub(crate) async fn follow_up(
    core: &Core,
    git: &Git,
    task: &Task,
    merges: &[pb::LandedThere],
    terms: &LandOptions,
) -> Result<pb::Landed> {
    let (made, idle): (Vec<_>, Vec<_>) = merges.iter().partition(|there| !there.commit.is_empty());
    for there in &made {
        let pb::LandedThere { part, tip, on, commit, fork } = (*there).clone();
        if ![&tip, &fork].into_iter().all(|commit| rove_proto::targets::is_commit_id(commit)) {
            return Err(Error::new(Code::BadRef, format!("{tip:?} and {fork:?} have to be the full ids of commits")));
        }
        let is_whole_elsewhere = terms.strategy == pb::Strategy::Merge;
        let merged =
            Merged { part: part as usize, on: on.clone(), commit, tip, fork, is_here: false, is_whole_elsewhere };
        landed::record_merge(core, &task.id, merged, Some(on)).await?;
    }
    if let Some(first) = made.first() {
        let idle: Vec<_> = idle.iter().map(|there| there.part as usize).collect();
        landed::conclude(core, git, &task.id, [&first.on, &first.commit], &idle).await?;
    }
    if task.workspace.backend == Backend::Remote {
        return end_engine(core, task, terms).await.map(|()| pb::Landed::default());
    }
    let mut rows = Vec::new();
    for part in task.parts().into_iter().rev() {
        let Some(there) = merges.iter().find(|there| there.part as usize == part.index) else { continue };
        let cleanup = Some(clear(core, git, task, part, Some(&there.tip), terms).await);
        rows.insert(0, RepoOutcome { name: part.name.to_owned(), cleanup, ..Default::default() });
    }
    Ok(pb::Landed { cleanup: rows.first().and_then(|row| row.cleanup.clone()), repos: rows, ..Default::default() })
}

/// For the agent of a task whose files are on another machine.
async fn end_engine(core: &Core, task: &Task, terms: &LandOptions) -> Result<()> {
    let may_end = terms.afterwards == WorktreeAction::Remove
        && cleanup::why_engine_is_needed(core, task).await.is_none()
        && super::require_rest(core, task, &pb::Caller::default(), Duration::ZERO).await.is_ok();
    if may_end { core.host.end(&task.id).await } else { Ok(()) }
}
