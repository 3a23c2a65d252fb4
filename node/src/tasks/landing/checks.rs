//! Checks whether one branch may land, and explains each refusal.

use rove_git::worktree::{LandPlan, MergeCheckout, Target, some_of};
use rove_proto::pb::Strategy;

use super::branch::BranchToLand;
use super::{ExpectedBase, LandOptions, WorktreeAction};
use crate::tasks::prelude::*;
use crate::tasks::verification;

/// A merge that has passed every check.
pub(super) struct CheckedMerge {
    pub plan: LandPlan,
    pub receiver: MergeCheckout,
}

pub(super) struct LandChecks<'a> {
    pub core: &'a Core,
    pub repo: &'a Repo,
    pub source: BranchToLand<'a>,
    pub options: &'a LandOptions,
    /// All of the task's repositories are being landed, so `--onto` is not meant for one that has no commits.
    pub is_one_of_several: bool,
}

impl LandChecks<'_> {
    /// Fails with the first refusal. `report` gets all that was learned up to then.
    pub(super) async fn run(&self, report: &mut pb::LandProbe) -> Result<CheckedMerge> {
        let Self { repo, source, options, .. } = *self;
        let base = source.base(self.core, repo).await;
        if let Ok(base) = &base
            && self.is_one_of_several
        {
            self.check_unchanged_repo(base, report).await?;
        }
        let target = match &options.onto {
            Some(name) => Target::chosen(repo, name).await,
            None => base,
        };
        let planned = async { self.plan(target.clone()?).await }.await;
        report.landed_on = target.ok().and_then(|target| target.branch).unwrap_or_default();
        let strayed = source.strayed(repo).await;
        if let Ok(plan) = &planned {
            source.describe(repo, plan, report).await;
        }
        report.warnings.extend(strayed.clone());
        let with_stray = |refusal| strayed.iter().fold(refusal, Error::hint);
        if options.onto.is_none() {
            self.require_checked_out(report).await?;
        }
        let plan = planned.map_err(with_stray)?;

        let (branch, landed_on) = (source.branch(), plan.target.name());
        if landed_on == source.local_branch() {
            return Err(Error::new(Code::SameBranch, format!("{branch} cannot land on itself")));
        }
        if plan.is_empty() {
            return Err(with_stray(self.nothing_to_land(&plan).await));
        }
        if options.onto.is_none() && self.brings_its_base(&plan).await {
            let message = format!("{landed_on} lacks changes of the task's base, which would land with the task");
            let hint = format!("Pass --onto {landed_on} to land them too, or rebase the task on {landed_on} first.");
            report.checked_out = Some(landed_on.to_owned());
            return Err(Error::new(Code::BaseMismatch, message).hint(hint));
        }
        let tips = &options.expected_tips;
        if !tips.is_empty() && !tips.iter().any(|seen| plan.tip.starts_with(seen)) {
            let message = format!("{branch} is at {}, and not at {}", plan.tip, tips.join(" or "));
            return Err(self.head_moved(message).hint("Look at what it has now."));
        }
        self.require_expected_base(&plan).await?;
        if let (BranchToLand::Remote(_, remote), Some(upstream)) = (source, &plan.upstream)
            && !repo.remote_has(&upstream.r#ref, &upstream.commit).await?
        {
            let (name, machine) = (&upstream.r#ref, &remote.machine);
            let message = format!("{machine} counts {} as part of {name}, which does not have it", upstream.commit);
            let hint = format!("Run `git fetch` in the repository on {machine}, and look at the task's diff again.");
            return Err(Error::new(Code::BaseMismatch, message).hint(hint));
        }
        let receiver = MergeCheckout::of(repo, landed_on).await?;
        if let MergeCheckout::Worktree(path) = &receiver {
            report.base_dir = path.to_string_lossy().into_owned();
        }
        receiver.check_clear(repo, &plan).await?;
        report.base_dirty = Some(false);
        if let Some(files) = &plan.conflicts {
            let message = format!("{branch} conflicts with {landed_on} in {}", some_of(files));
            let hint = format!("Merge {landed_on} into {branch}, then land again.");
            return Err(Error::new(Code::LandConflict, message).hint(hint).files(files.clone()));
        }
        if let Err(refusal) = self.require_verified(&plan).await {
            report.unverified = Some(refusal.message.clone());
            if options.verified {
                return Err(refusal);
            }
        }
        Ok(CheckedMerge { plan, receiver })
    }

    /// Checks one of several repositories for the case that the task has not changed it.
    async fn check_unchanged_repo(&self, base: &Target, report: &mut pb::LandProbe) -> Result<()> {
        let is_removed = matches!(self.source, BranchToLand::Own(_, part) if part.folder().is_none());
        let needs_verifying = self.options.verified && !is_removed;
        if !needs_verifying && self.options.onto.is_none() {
            return Ok(());
        }
        let Ok(plan) = self.source.plan(self.repo, base.clone()).await else { return Ok(()) };
        // The repositories were tested together, so one with nothing to land has to be as it was tested too.
        if needs_verifying && plan.is_empty() {
            self.require_verified(&plan).await?;
        }
        if self.options.onto.is_some() && plan.ahead == 0 {
            report.ahead = Some(0);
            return Err(self.nothing_to_land(&plan).await);
        }
        Ok(())
    }

    async fn plan(&self, target: Target) -> Result<LandPlan> {
        let plan = self.source.plan(self.repo, target).await?;
        let BranchToLand::Own(task, part) = self.source else { return Ok(plan) };
        // The branch may have landed on another machine, whose commits this one need not have.
        let has_landed = task.workspace.merge_of(part.index).is_some_and(|it| !it.is_here && it.tip == plan.tip);
        Ok(if has_landed && self.options.onto.is_none() { plan.already_landed() } else { plan })
    }

    /// Commits that the target has lost would land with the task, though no diff showed them.
    async fn require_expected_base(&self, plan: &LandPlan) -> Result<()> {
        let bases = &self.options.expected_bases;
        if bases.is_empty() {
            return Ok(());
        }
        let name = self.source.name();
        let (landed_on, now) = (plan.target.name(), &plan.target.commit);
        let seen: Vec<_> = bases.iter().filter(|seen| seen.is_for(&name)).map(|it| &*it.commit).collect();
        for commit in &seen {
            if self.repo.reaches(now, commit).await {
                return Ok(());
            }
        }
        let message = match seen.is_empty() {
            true => format!("--expect-base has no commit for {name}"),
            false => format!("{landed_on} is at {now}, and no longer has {}", seen.join(" or ")),
        };
        Err(self.head_moved(message).hint("Look at what would land now."))
    }

    fn head_moved(&self, message: String) -> Error {
        Error::new(Code::HeadMoved, message).next(["api", "worktree-diff", "--task-id", self.source.task_id()])
    }

    /// If the base is a tag or has been deleted, the branch that replaces it may never have had the base's commits.
    async fn brings_its_base(&self, plan: &LandPlan) -> bool {
        if !plan.target.is_successor && plan.target.base.commit == plan.target.commit {
            return false;
        }
        match self.repo.merge_base(&plan.tip, self.source.base_commit()).await {
            Ok(Some(shared)) => worktree::lacks_changes_of(self.repo, &plan.start, &shared).await,
            _ => false,
        }
    }

    async fn nothing_to_land(&self, plan: &LandPlan) -> Error {
        let (branch, landed_on) = (self.source.branch(), plan.target.name());
        let message = match &plan.upstream {
            Some(upstream) => format!("{} already has every change of {branch}", upstream.r#ref),
            None if plan.ahead == 0 => format!("{branch} has no commit that {landed_on} lacks"),
            None => format!("merging {branch} would change no file of {landed_on}"),
        };
        match self.source.uncommitted_note(self.repo).await {
            Some(note) => Error::new(Code::EmptyBranchDirtyWorktree, format!("{message}, but {note}"))
                .files(self.source.uncommitted(self.repo).await),
            None => Error::new(Code::EmptyBranch, message),
        }
    }

    /// Without `--onto`, the main checkout has to be on the base, so that nobody is surprised by where the merge goes.
    async fn require_checked_out(&self, report: &mut pb::LandProbe) -> Result<()> {
        let base = report.landed_on.clone();
        let shown = |branch: &str| {
            let words = self.command(branch);
            format!("`rove {}`", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
        };
        match worktree::current_branch_to_land_on(self.repo, self.source.local_branch()).await {
            Ok(current) if current == base || base.is_empty() => Ok(()),
            Ok(current) => {
                let message = format!("the task's base is {base}, but {} is on {current}", self.repo.root().display());
                let hint = format!(
                    "{} lands it on its base. {} lands it on {current}, with every commit of {base} that it has.",
                    shown(&base),
                    shown(&current)
                );
                report.checked_out = Some(current);
                Err(Error::new(Code::BaseMismatch, message).hint(hint).next(self.command(&base)))
            }
            Err(refusal) if refusal.hint.is_some() || base.is_empty() => Err(refusal),
            Err(refusal) => Err(refusal.hint(format!("Check out {base}, or run {}.", shown(&base)))),
        }
    }

    /// The arguments that repeat this `land` onto `branch`.
    fn command(&self, branch: &str) -> Vec<String> {
        let Self { source, options, .. } = *self;
        let mut words = ["api", "land", "--task-id", source.task_id(), "--onto", branch].map(String::from).to_vec();
        for (flag, is_given) in [
            ("--here", matches!(source, BranchToLand::Remote(..))),
            ("--strategy=squash", options.strategy == Strategy::Squash),
            ("--remove-worktree=false", options.afterwards == WorktreeAction::Keep),
            ("--delete-branch", options.delete_branch),
            ("--verified", options.verified),
            ("--now", options.now),
        ] {
            words.extend(is_given.then(|| flag.to_owned()));
        }
        let only = if self.is_one_of_several { Some(source.name()) } else { options.only.clone() };
        let tips = Some(options.expected_tips.join(",")).filter(|tips| !tips.is_empty());
        let bases: Vec<_> = options.expected_bases.iter().map(ExpectedBase::to_string).collect();
        let bases = Some(bases.join(",")).filter(|bases| !bases.is_empty());
        let message = options.message.clone();
        for (flag, value) in [("repo", only), ("message", message), ("expect-tip", tips), ("expect-base", bases)] {
            words.extend(value.map(|value| format!("--{flag}={value}")));
        }
        words
    }

    async fn require_verified(&self, plan: &LandPlan) -> Result<()> {
        let passed = match self.source {
            BranchToLand::Own(task, part) => verification::passed_tree(self.repo, task, part).await,
            BranchToLand::Remote(_, remote) => remote.verified_tree.clone().ok_or(remote.unverified().to_owned()),
        };
        let not_verified = |message| Error::new(Code::NotVerified, message).next(["api", "verify", "--help"]);
        let passed = passed.map_err(not_verified)?;
        if passed == plan.tree {
            return Ok(());
        }
        if self.repo.tree_of(&plan.tip).await? != passed {
            let branch = self.source.branch();
            return Err(not_verified(format!("the files of {branch} are not those that were verified")));
        }
        let landed_on = plan.target.name();
        let message = format!("{landed_on} has changes that the task was not verified with");
        let refusal = Error::new(Code::NotVerified, message);
        let sync = ["api", "sync", "--task-id", self.source.task_id()];
        Err(match self.options.onto.is_none() && plan.target.base.commit == plan.target.commit {
            true => refusal.hint("Sync it, and verify it again.").next(sync),
            false => refusal.hint(format!("Run `update --base-branch {landed_on}`, sync it, and verify it again.")),
        })
    }
}
