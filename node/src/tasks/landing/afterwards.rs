//! What follows the merges: the task is marked as landed, and its worktrees and branches are cleaned up.

use rove_proto::pb::RepoOutcome;

use super::branch::BranchToLand;
use super::cleanup::{self, Cleaner};
use super::{LandOptions, LandProgress, LandSubject, Lander, WorktreeAction};
use crate::tasks::landed;
use crate::tasks::prelude::*;
use crate::tasks::repos::copies;

impl Lander<'_> {
    pub(super) async fn finish(&self, branches: &[BranchToLand<'_>]) -> Result<pb::Landed> {
        let LandProgress { done: mut rows, merges, warnings, base_dir } = self.progress.clone();
        let Some((first, head)) = branches.iter().zip(&rows).find(|(_, row)| row.commit.is_some()) else {
            let error = Error::new(Code::EmptyBranch, "none of the repositories has a commit to land");
            return Err(error.task(self.subject.id()).with(|error| error.repos = rows));
        };
        let mut landed = pb::Landed {
            ok: true,
            task_id: self.subject.id().to_string(),
            branch: first.branch().to_owned(),
            strategy: self.options.strategy.into(),
            landed_on: head.landed_on().to_owned(),
            commit: head.commit().to_owned(),
            base_dir: base_dir.unwrap_or_else(|| first.report().base_dir),
            warnings,
            ..Default::default()
        };
        if let LandSubject::Own(task) = self.subject
            && let Err(cause) = landed::mark(self.core, self.git, &task.id, head.landed_on(), head.commit(), &[]).await
        {
            landed.warnings.push(format!("the merge stands, but the task is not marked as landed: {cause}"));
        }
        for (source, row) in branches.iter().zip(&mut rows).rev() {
            let merged = merges.iter().find(|merged| merged.part == source.index());
            match *source {
                BranchToLand::Remote(id, remote_branch) => {
                    let branch = remote_branch.branch.clone().unwrap_or_default();
                    if let Ok(repo) = source.open_base(self.git).await {
                        // The task's own machine keeps the commits that a squash did not take.
                        if self.options.delete_branch {
                            let fates = copies::delete(&repo, id.as_str()).await.unwrap_or_default();
                            landed.warnings.extend(fates.into_iter().filter_map(|fate| fate.kept_reason));
                        } else if row.commit.is_some() {
                            let kept = copies::keep(&repo, id.as_str(), &remote_branch.machine, &branch).await;
                            landed.local_branch = kept.ok();
                        }
                    }
                    if let Some(commit) = row.commit.clone().filter(|_| !self.subject.has_several()) {
                        let (id, repo) = (id.clone(), PathBuf::from(&remote_branch.repo));
                        // If this fails, the hub sees the landing on the task's own machine.
                        let _ = self.core.store.write(move |tx| tx.note_landed(id.as_str(), &repo, &commit)).await;
                    }
                    landed.machine = Some(remote_branch.machine.clone());
                    let there = pb::LandedThere {
                        part: remote_branch.part(),
                        tip: branch.commit,
                        on: merged.map(|merged| merged.on.clone()).unwrap_or_default(),
                        commit: row.commit().to_owned(),
                        fork: merged.map(|merged| merged.fork.clone()).unwrap_or_default(),
                    };
                    landed.merges.insert(0, there);
                }
                BranchToLand::Own(task, part) => {
                    let cleaner = Cleaner { core: self.core, git: self.git, task, options: self.options };
                    row.cleanup = Some(cleaner.clean(part, merged.map(|merged| merged.tip.as_str())).await);
                    landed.cleanup.clone_from(&row.cleanup);
                }
            }
        }
        Ok(pb::Landed { repos: if self.subject.has_several() { rows } else { Vec::new() }, ..landed })
    }
}

/// Records the merges that another machine has made, and cleans up. The caller holds the task's lock.
pub(crate) async fn follow_up(cleaner: Cleaner<'_>, merges: &[pb::LandedThere]) -> Result<pb::Landed> {
    record_merges(cleaner, merges, false).await?;
    clean_up(cleaner, merges).await
}

/// Marks the task as landed by merges that its own `land` has not made. `is_here` says that its repository has them.
pub(crate) async fn record_merges(cleaner: Cleaner<'_>, merges: &[pb::LandedThere], is_here: bool) -> Result<()> {
    let Cleaner { core, git, task, options } = cleaner;
    let (made, idle): (Vec<_>, Vec<_>) = merges.iter().partition(|there| !there.commit.is_empty());
    for there in &made {
        let pb::LandedThere { part, tip, on, commit, fork } = (*there).clone();
        if ![&tip, &fork].into_iter().all(|commit| rove_proto::targets::is_commit_id(commit)) {
            return Err(Error::new(Code::BadRef, format!("{tip:?} and {fork:?} have to be the full ids of commits")));
        }
        let is_whole_elsewhere = options.strategy == pb::Strategy::Merge && !is_here;
        let merged = Merged { part: part as usize, on: on.clone(), commit, tip, fork, is_here, is_whole_elsewhere };
        landed::record_merge(core, &task.id, merged, Some(on)).await?;
    }
    if let Some(first) = made.first() {
        let idle: Vec<_> = idle.iter().map(|there| there.part as usize).collect();
        landed::mark(core, git, &task.id, &first.on, &first.commit, &idle).await?;
    }
    Ok(())
}

/// Ends the engine and removes the worktrees of a task whose merges have been recorded.
pub(crate) async fn clean_up(cleaner: Cleaner<'_>, merges: &[pb::LandedThere]) -> Result<pb::Landed> {
    let Cleaner { core, task, options, .. } = cleaner;
    if task.workspace.backend == Backend::Remote {
        return end_engine(core, task, options).await.map(|()| pb::Landed::default());
    }
    let mut rows = Vec::new();
    for part in task.parts().into_iter().rev() {
        let Some(there) = merges.iter().find(|there| there.part as usize == part.index) else { continue };
        let cleanup = Some(cleaner.clean(part, Some(&there.tip)).await);
        rows.insert(0, RepoOutcome { name: part.name.to_owned(), cleanup, ..Default::default() });
    }
    Ok(pb::Landed { cleanup: rows.first().and_then(|row| row.cleanup.clone()), repos: rows, ..Default::default() })
}

/// Ends the engine of a task whose files are on another machine, unless it is still needed.
async fn end_engine(core: &Core, task: &Task, options: &LandOptions) -> Result<()> {
    let may_end = options.afterwards == WorktreeAction::Remove
        && cleanup::why_engine_is_needed(core, task).await.is_none()
        && super::require_rest_now(core, task).await.is_ok();
    if may_end { crate::tasks::session::end_all(core, &task.id).await } else { Ok(()) }
}
