//! Checks and merges each of a task's branches in turn.

use rove_git::worktree::{Merge, MergeKind};
use rove_proto::pb::{RepoOutcome, Strategy};

use super::branch::BranchToLand;
use super::checks::{CheckedMerge, LandChecks};
use super::outcome::{RepoStatus, failed_row};
use super::{LandOptions, LandProgress, LandSubject, Landing};
use crate::tasks::prelude::*;
use crate::tasks::{ask_to_commit, landed};

pub(crate) struct Lander<'a> {
    pub core: &'a Core,
    pub git: &'a Git,
    pub request: &'a Request,
    pub subject: LandSubject<'a>,
    pub options: &'a LandOptions,
    pub progress: LandProgress,
}

/// What the checks have found for one branch.
pub(super) struct CheckedBranch {
    pub name: String,
    pub readiness: Readiness,
    pub report: pb::LandProbe,
    refusal: Option<Error>,
}

impl Lander<'_> {
    async fn examine(&self, source: BranchToLand<'_>, repo: &Repo, report: &mut pb::LandProbe) -> Result<CheckedMerge> {
        let is_one_of_several = self.subject.has_several() && self.options.only.is_none();
        LandChecks { core: self.core, repo, source, options: self.options, is_one_of_several }.run(report).await
    }

    pub(super) async fn check_each(&self) -> Result<Vec<CheckedBranch>> {
        let mut all = Vec::new();
        for source in self.subject.branches(self.options)? {
            let mut report = source.report();
            let examined = async {
                let repo = source.open_base(self.git).await?;
                self.examine(source, &repo, &mut report).await?;
                report
                    .warnings
                    .extend(source.uncommitted_note(&repo).await.map(|what| format!("{what}, which would not land")));
                Ok::<_, Error>(())
            };
            let refusal = examined.await.err();
            if let Some(refusal) = &refusal {
                note_refusal(&mut report, refusal);
            }
            let readiness = match (source.is_idle(&report), &refusal) {
                (true, _) => Readiness::Skipped,
                (false, Some(_)) => Readiness::Refused,
                (false, None) => Readiness::Ready,
            };
            let refusal = refusal.map(|refusal| self.explain(refusal, source));
            all.push(CheckedBranch { name: source.name(), readiness, report, refusal });
        }
        Ok(all)
    }

    /// Refuses before any merge. A conflict does not stop earlier repositories, unless all were verified together.
    pub(super) async fn require_all_ready(&self) -> Result<()> {
        let mut rows = Vec::new();
        let mut first = None;
        for CheckedBranch { name, readiness, refusal, .. } in self.check_each().await? {
            let holds_all_back = |error: &Error| error.code() != Code::LandConflict || self.options.verified;
            if readiness == Readiness::Skipped {
                rows.push(RepoStatus::Skipped.row(name));
            } else if let Some(error) = refusal.filter(holds_all_back) {
                rows.push(failed_row(name.clone(), &error));
                first.get_or_insert(error.with(|error| error.failed_repo = Some(name)));
            } else {
                rows.push(RepoStatus::Pending.row(name));
            }
        }
        first.map_or(Ok(()), |error| Err(error.with(|error| error.repos = rows)))
    }

    fn explain(&self, error: Error, source: BranchToLand<'_>) -> Error {
        match error.task(self.subject.id()).with(|error| error.branch = Some(source.branch().to_owned())) {
            error if error.code() == Code::EmptyBranchDirtyWorktree => ask_to_commit(error, self.subject.id()),
            error => error,
        }
    }

    pub(super) async fn land_remaining(mut self) -> Result<pb::Landed> {
        let branches = self.subject.branches(self.options)?;
        for (index, source) in branches.iter().enumerate().skip(self.progress.done.len()) {
            let mut report = source.report();
            let Err(error) = self.land_one(*source, &mut report).await else { continue };
            let mut error = self.explain(error, *source);
            if self.subject.has_several() {
                note_refusal(&mut report, &error);
                let landed_on = Some(report.landed_on.clone()).filter(|branch| !branch.is_empty());
                let measured = |row| RepoOutcome { landed_on, ahead: report.ahead, ..row };
                if source.is_idle(&report) {
                    self.progress.done.push(measured(RepoStatus::Skipped.row(source.name())));
                    self.progress.warnings.extend(report.warnings);
                    continue;
                }
                self.progress.done.push(measured(failed_row(source.name(), &error)));
                let later = branches[index + 1..].iter().map(|later| RepoStatus::Pending.row(later.name()));
                self.progress.done.extend(later);
                error.repos = self.progress.done.clone();
                error.failed_repo = Some(source.name());
            }
            return self.roll_back(error).await;
        }
        let landed = self.finish(&branches).await?;
        let detail = json!({"branch": landed.branch, "landedOn": landed.landed_on, "commit": landed.commit});
        self.core.store.announce("task.landed", Some(self.subject.id()), detail);
        Ok(landed)
    }

    async fn land_one(&mut self, source: BranchToLand<'_>, report: &mut pb::LandProbe) -> Result<()> {
        let repo = source.open_base(self.git).await?;
        let _base_lock = worktree::lock_for_landing(&repo).await;
        let ready = self.examine(source, &repo, report).await?;
        self.progress.warnings.extend(report.warnings.iter().cloned());
        self.progress.base_dir.get_or_insert_with(|| report.base_dir.clone());
        let Some(first) = Merge::catching_up(&ready.plan, ready.receiver.clone()) else {
            return self.merge(source, &repo, ready).await;
        };
        let caught_up = self.make_merge(source, &repo, &first).await?;
        let landed = match self.examine(source, &repo, report).await {
            Ok(now) if now.plan.tree == ready.plan.tree && now.plan.upstream.is_none() => {
                self.merge(source, &repo, now).await
            }
            Ok(_) => {
                let message = format!("a branch moved while {} was brought up to {}", first.landed_on, first.branch);
                Err(Error::new(Code::HeadMoved, message).hint("Land again."))
            }
            Err(refusal) => Err(refusal),
        };
        let Err(mut failure) = landed else { return Ok(()) };
        let taken_back = match self.save_plan(source, &repo, &first).await {
            Ok(()) => first.take_back(&repo, &caught_up).await,
            Err(cause) => Err(cause),
        };
        if let Err(cause) = taken_back {
            failure.message +=
                &format!("; {} has been brought up to {} all the same: {cause}", first.landed_on, first.branch);
        }
        Err(failure)
    }

    async fn merge(&mut self, source: BranchToLand<'_>, repo: &Repo, ready: CheckedMerge) -> Result<()> {
        let CheckedMerge { plan, receiver } = ready;
        let kind = if self.options.strategy == Strategy::Squash { MergeKind::Squash } else { MergeKind::Commit };
        let message = match (&self.options.message, kind) {
            (Some(message), _) => Some(message.clone()),
            (None, MergeKind::Commit) => None,
            (None, MergeKind::Squash) => {
                let earlier = source.earlier().map(|earlier| earlier.tip).filter(|tip| *tip != plan.tip);
                let others: Vec<_> = earlier.into_iter().chain([plan.start.as_str()]).collect();
                worktree::squash_message(repo, &plan.tip, &others).await?
            }
        };
        let message = message.unwrap_or_else(|| worktree::merge_message(source.branch(), plan.target.name()));
        let mut merge = Merge::new(&plan, source.branch(), receiver, kind, message).after_squash(repo, &plan).await?;
        merge.is_verified = self.options.verified;
        worktree::submodules::fetch(repo, source.trusted_folder(), &plan).await?;
        let commit = self.make_merge(source, repo, &merge).await?;
        self.record(source, repo, &merge, commit).await;
        Ok(())
    }

    async fn make_merge(&self, source: BranchToLand<'_>, repo: &Repo, merge: &Merge) -> Result<String> {
        self.save_plan(source, repo, merge).await?;
        fail_point!("land.recorded");
        let commit = merge.make(repo).await?;
        fail_point!("land.merged");
        Ok(commit)
    }

    async fn save_plan(&self, source: BranchToLand<'_>, repo: &Repo, merge: &Merge) -> Result<()> {
        let landing = Landing {
            task: self.subject.id().clone(),
            options: self.options.clone(),
            merge: merge.clone(),
            repo: Some(repo.root().to_owned()),
            is_sandboxed: source.is_sandboxed(),
            remote_branches: if let LandSubject::Remote(_, all) = self.subject { all.to_vec() } else { Vec::new() },
            progress: self.progress.clone(),
        };
        self.core.store.open_request(self.request, landing).await
    }

    /// Records a merge that has been made. Safe to repeat.
    pub(super) async fn record(&mut self, source: BranchToLand<'_>, repo: &Repo, merge: &Merge, commit: String) {
        let Merge { landed_on, base, tip, tree, squashed, .. } = merge;
        let since = squashed.as_ref().unwrap_or(base);
        if repo.rev_parse(&format!("{commit}^{{tree}}")).await.is_ok_and(|made| made.as_ref() != Some(tree)) {
            let warning = format!("a hook changed {commit}, so its files are not those that were shown or verified");
            self.progress.warnings.push(warning);
        }
        let merged = Merged {
            part: source.index(),
            on: landed_on.clone(),
            commit: commit.clone(),
            tip: tip.clone(),
            fork: repo.merge_base(since, tip).await.ok().flatten().unwrap_or_else(|| base.clone()),
            is_here: true,
            is_whole_elsewhere: false,
        };
        if let BranchToLand::Own(task, part) = source {
            let old = worktree::Target::named(repo, &part.checkout.base_ref).await.ok().flatten();
            let new_base = Some(landed_on.clone()).filter(|_| old.is_none_or(|old| old.name() != landed_on));
            if let Err(cause) = landed::record_merge(self.core, &task.id, merged.clone(), new_base).await {
                self.progress.warnings.push(format!("the merge stands, but the task has no record of it: {cause}"));
            }
        }
        let ahead = repo.ahead_behind(tip, since).await.ok().map(|(ahead, _)| ahead);
        let row = RepoStatus::Landed.row(source.name());
        self.progress.done.push(RepoOutcome { landed_on: Some(landed_on.clone()), ahead, commit: Some(commit), ..row });
        self.progress.merges.push(merged);
    }

    /// Lets the same request be tried afresh: no merge is half made, and finished ones are skipped next time.
    pub(super) async fn roll_back<T>(&self, cause: Error) -> Result<T> {
        self.core.store.take_back(self.request).await.and(Err(cause))
    }
}

fn note_refusal(report: &mut pb::LandProbe, refusal: &Error) {
    report.refusal = Some(refusal.code);
    report.message = Some(refusal.message.clone());
    report.hint.clone_from(&refusal.hint);
    if refusal.code() == Code::MainCheckoutDirty {
        report.base_dirty = Some(true);
    }
    if refusal.code() != Code::LandConflict {
        report.dirty_files.clone_from(&refusal.files);
    }
}
