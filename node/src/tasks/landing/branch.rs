//! One repository's share of a `land`: its plan, and every reason to refuse it.

use std::path::Path;

use rove_git::worktree::{self, EarlierLanding, LandPlan, MergeCheckout, Target, TaskCommits, some_of};
use rove_git::{Git, Repo};
use rove_proto::ids::TaskId;
use rove_proto::pb::{self, Strategy};
use rove_proto::targets::is_commit_id;
use rove_proto::{Code, Error, Result};

use super::{ExpectedBase, LandOptions};
use crate::model::{Merged, Task, TaskRepo};
use crate::tasks::{Core, plan, verification};

#[derive(Clone, Copy)]
pub(super) enum BranchToLand<'a> {
    Own(&'a Task, TaskRepo<'a>),
    /// A branch of another machine's task, whose commits are here.
    Remote(&'a TaskId, &'a pb::RemoteBranch),
}

/// A merge that nothing is in the way of.
pub(super) struct Ready {
    pub plan: LandPlan,
    pub receiver: MergeCheckout,
}

/// Describes a part to the machine that is to land it. The hub adds `repo` and `machine`.
pub(crate) async fn remote_branch(core: &Core, git: &Git, task: &Task, part: TaskRepo<'_>) -> Result<pb::RemoteBranch> {
    let (repo, name) = (Repo::open(git, &part.checkout.repo).await?, part.checkout.branch.clone());
    let commit = repo.branch_tip(&name).await?.ok_or_else(|| repo.missing_branch(&name).task(&task.id))?;
    // A base that this machine knows only as a commit has its name on the machine that the task came from.
    let came_from = task.workspace.came_from.iter().find(|origin| origin.part as usize == part.index);
    let base_there = came_from.and_then(|origin| origin.branch.clone()).filter(|base| !is_commit_id(base));
    let target = match base_there {
        Some(base) if is_commit_id(&part.checkout.base_ref) => {
            let unknown = Target::at(pb::Revision { name: base.clone(), commit: part.checkout.base_commit.clone() });
            Some(Target::named(&repo, &base).await?.unwrap_or(unknown))
        }
        _ => plan::target(core, &repo, task, part, None).await.ok(),
    };
    let upstream = match &target {
        Some(target) => plan::others_commits(&repo, &repo, part, target, &commit).await,
        None => None,
    };
    let passed = verification::passed_tree(&repo, task, part).await;
    let earlier = task.workspace.earlier_merge_of(part.index);
    Ok(pb::RemoteBranch {
        landed_as: earlier.map(|merged| merged.commit.clone()),
        landed_tip: earlier.map(|merged| merged.tip.clone()),
        branch: Some(pb::Revision { commit, name }),
        dirty: !BranchToLand::Own(task, part).uncommitted(&repo).await.is_empty(),
        strayed: worktree::stray_warning(&repo, part.checkout, part.index == 0).await,
        unverified: passed.clone().err(),
        verified_tree: passed.ok(),
        sandboxed: task.sandbox_dir().is_some().then_some(true),
        name: Some(part.name.to_owned()),
        part: Some(part.index as u32),
        base_ref: Some(plan::base_ref(core, task, part)),
        base_commit: Some(part.checkout.base_commit.clone()),
        upstream,
        ..Default::default()
    })
}

impl<'a> BranchToLand<'a> {
    pub(super) fn name(self) -> String {
        match self {
            Self::Own(_, part) => part.name.to_owned(),
            Self::Remote(_, remote_branch) => remote_branch.name().to_owned(),
        }
    }

    pub(super) fn branch(self) -> &'a str {
        match self {
            Self::Own(_, part) => &part.checkout.branch,
            Self::Remote(_, remote_branch) => remote_branch.branch.as_ref().map_or("", |branch| &branch.name),
        }
    }

    /// The name that the branch has in this repository, if any.
    fn local_branch(self) -> &'a str {
        if matches!(self, Self::Own(..)) { self.branch() } else { "" }
    }

    fn base_dir(self) -> &'a Path {
        match self {
            Self::Own(_, part) => &part.checkout.repo,
            Self::Remote(_, remote_branch) => Path::new(&remote_branch.repo),
        }
    }

    pub(super) fn is_sandboxed(self) -> bool {
        match self {
            Self::Own(task, _) => task.sandbox_dir().is_some(),
            Self::Remote(_, remote_branch) => remote_branch.sandboxed(),
        }
    }

    pub(super) fn earlier(self) -> Option<EarlierLanding<'a>> {
        match self {
            Self::Own(task, part) => task.workspace.earlier_merge_of(part.index).map(Merged::as_earlier),
            Self::Remote(_, remote_branch) => is_commit_id(remote_branch.landed_tip())
                .then(|| EarlierLanding { tip: remote_branch.landed_tip(), commit: remote_branch.landed_as() }),
        }
    }

    /// The task's worktree, if it is on this machine and no sandbox's.
    pub(super) fn trusted_folder(self) -> Option<&'a Path> {
        match self {
            Self::Own(task, part) if task.sandbox_dir().is_none() => part.folder(),
            _ => None,
        }
    }

    /// An empty report, for [`Self::examine`] to fill.
    pub(super) fn report(self) -> pb::LandProbe {
        let base_dir = self.base_dir().to_string_lossy().into_owned();
        pb::LandProbe { branch: self.branch().to_owned(), base_dir, ..Default::default() }
    }

    pub(super) async fn open_base(self, git: &Git) -> Result<Repo> {
        let git = &if self.is_sandboxed() { git.without_hooks() } else { git.clone() };
        Repo::open(git, self.base_dir()).await.map_err(|error| error.with(|error| error.set_code(Code::UnreadableBase)))
    }

    /// Among several repositories, one with nothing to land is in nobody's way.
    pub(super) fn is_idle(self, report: &pb::LandProbe) -> bool {
        let is_spent = matches!(self, Self::Own(task, part) if task.workspace.spent.contains(&part.index));
        is_spent
            || report.refusal() == Code::EmptyBranch
            || report.ahead == Some(0)
                && !matches!(report.refusal(), Code::EmptyBranchDirtyWorktree | Code::NotVerified)
    }

    /// Fails with the first refusal, having noted in `report` all that it learned.
    /// `is_one_of_several`: `--onto` is not meant for a repository that the task has left alone.
    pub(super) async fn examine(
        self,
        core: &Core,
        repo: &Repo,
        terms: &LandOptions,
        is_one_of_several: bool,
        report: &mut pb::LandProbe,
    ) -> Result<Ready> {
        let base = self.base(core, repo).await;
        // The repositories were tested together, so one with nothing to land has to be as it was tested too.
        if is_one_of_several
            && terms.verified
            && !matches!(self, Self::Own(_, part) if part.folder().is_none())
            && let Ok(base) = &base
            && let Ok(plan) = self.plan(repo, base.clone()).await
            && plan.is_empty()
        {
            self.require_verified(repo, &plan, terms).await?;
        }
        if is_one_of_several
            && terms.onto.is_some()
            && let Ok(base) = &base
            && let Ok(plan) = self.plan(repo, base.clone()).await
            && plan.ahead == 0
        {
            report.ahead = Some(0);
            return Err(self.nothing_to_land(repo, &plan).await);
        }
        let target = match &terms.onto {
            Some(name) => Target::chosen(repo, name).await,
            None => base,
        };
        let planned = match &target {
            Ok(target) => self.plan(repo, target.clone()).await,
            Err(cause) => Err(cause.clone()),
        };
        let planned = match (self, planned) {
            // It has landed on another machine, whose commits this one need not have.
            (Self::Own(task, part), Ok(plan)) if terms.onto.is_none() => {
                let merged = task.workspace.merge_of(part.index);
                let has_landed = merged.is_some_and(|merged| !merged.is_here && merged.tip == plan.tip);
                Ok(if has_landed { plan.already_landed() } else { plan })
            }
            (_, planned) => planned,
        };
        report.landed_on = target.as_ref().ok().and_then(|target| target.branch.clone()).unwrap_or_default();
        let strayed = self.strayed(repo).await;
        if let Ok(plan) = &planned {
            self.describe(repo, plan, report).await;
        }
        report.warnings.extend(strayed.clone());
        let with_stray = |refusal| strayed.into_iter().fold(refusal, Error::hint);

        if terms.onto.is_none() {
            self.require_checked_out(repo, terms, is_one_of_several, report).await?;
        }
        let plan = match planned {
            Ok(plan) => plan,
            Err(refusal) => return Err(with_stray(refusal)),
        };
        let (branch, landed_on) = (self.branch(), plan.target.name());
        if landed_on == self.local_branch() {
            return Err(Error::new(Code::SameBranch, format!("{branch} cannot land on itself")));
        }
        if plan.is_empty() {
            return Err(with_stray(self.nothing_to_land(repo, &plan).await));
        }
        if terms.onto.is_none() && self.brings_its_base(repo, &plan).await {
            let message = format!("{landed_on} lacks changes of the task's base, which would land with the task");
            let hint = format!("Pass --onto {landed_on} to land them too, or rebase the task on {landed_on} first.");
            report.checked_out = Some(landed_on.to_owned());
            return Err(Error::new(Code::BaseMismatch, message).hint(hint));
        }
        if !terms.expected_tips.is_empty() && !terms.expected_tips.iter().any(|seen| plan.tip.starts_with(seen)) {
            let message = format!("{branch} is at {}, and not at {}", plan.tip, terms.expected_tips.join(" or "));
            let look = ["api", "worktree-diff", "--task-id", self.task_id().as_str()];
            return Err(Error::new(Code::HeadMoved, message).hint("Look at what it has now.").next(look));
        }
        self.require_expected_base(repo, &plan, terms).await?;
        if let (Self::Remote(_, remote_branch), Some(upstream)) = (self, &plan.upstream)
            && !repo.remote_has(&upstream.r#ref, &upstream.commit).await?
        {
            let (name, machine) = (&upstream.r#ref, &remote_branch.machine);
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
        if let Err(refusal) = self.require_verified(repo, &plan, terms).await {
            report.unverified = Some(refusal.message.clone());
            if terms.verified {
                return Err(refusal);
            }
        }
        Ok(Ready { plan, receiver })
    }

    /// Commits that the target has lost would land with the task, though no diff showed them.
    async fn require_expected_base(self, repo: &Repo, plan: &LandPlan, terms: &LandOptions) -> Result<()> {
        if terms.expected_bases.is_empty() {
            return Ok(());
        }
        let (name, landed_on, now) = (self.name(), plan.target.name(), &plan.target.commit);
        let seen: Vec<_> =
            terms.expected_bases.iter().filter(|seen| seen.is_for(&name)).map(|it| &*it.commit).collect();
        for commit in &seen {
            if repo.reaches(now, commit).await {
                return Ok(());
            }
        }
        let message = match seen.is_empty() {
            true => format!("--expect-base has no commit for {name}"),
            false => format!("{landed_on} is at {now}, and no longer has {}", seen.join(" or ")),
        };
        let look = ["api", "worktree-diff", "--task-id", self.task_id().as_str()];
        Err(Error::new(Code::HeadMoved, message).hint("Look at what would land now.").next(look))
    }

    fn task_id(self) -> &'a TaskId {
        match self {
            Self::Own(task, _) => &task.id,
            Self::Remote(id, _) => id,
        }
    }

    /// For a base that is a tag, or has been deleted: the branch that stands in for it may never have had its work.
    async fn brings_its_base(self, repo: &Repo, plan: &LandPlan) -> bool {
        if !plan.target.is_successor && plan.target.base.commit == plan.target.commit {
            return false;
        }
        let base_commit = match self {
            Self::Own(_, part) => part.checkout.base_commit.as_str(),
            Self::Remote(_, remote_branch) => remote_branch.base_commit(),
        };
        match repo.merge_base(&plan.tip, base_commit).await {
            Ok(Some(shared)) => worktree::lacks_changes_of(repo, &plan.start, &shared).await,
            _ => false,
        }
    }

    async fn base(self, core: &Core, repo: &Repo) -> Result<Target> {
        match self {
            Self::Own(task, part) => plan::target(core, repo, task, part, None).await,
            Self::Remote(_, remote_branch) => {
                Target::find(repo, remote_branch.base_ref(), remote_branch.base_commit(), "").await
            }
        }
    }

    async fn plan(self, repo: &Repo, target: Target) -> Result<LandPlan> {
        let missing = || repo.missing_branch(self.branch());
        match self {
            Self::Own(task, part) => {
                let tip = repo.branch_tip(self.branch()).await?.ok_or_else(missing)?;
                plan::against(repo, repo, task, part, target, tip).await
            }
            Self::Remote(_, remote_branch) => {
                let tip =
                    remote_branch.branch.as_ref().map(|branch| branch.commit.clone()).filter(|tip| is_commit_id(tip));
                let tip = tip.ok_or_else(missing)?;
                // The other machine's word counts only for this branch, and for commits that would land anyway.
                let upstream = remote_branch.upstream.as_ref().filter(|upstream| {
                    upstream.name == target.base.name
                        || upstream.name.split_once('/').is_some_and(|(_, branch)| branch == target.name())
                });
                let published = match upstream {
                    Some(it) if is_commit_id(&it.commit) && repo.reaches(&tip, &it.commit).await => Some(it.clone()),
                    _ => None,
                };
                let (base_ref, base_commit) = (remote_branch.base_ref(), remote_branch.base_commit());
                LandPlan::new(
                    repo,
                    target,
                    TaskCommits { tip, base_ref, base_commit, published, earlier: self.earlier() },
                )
                .await
            }
        }
    }

    async fn describe(self, repo: &Repo, plan: &LandPlan, report: &mut pb::LandProbe) {
        report.ahead = Some(plan.ahead);
        report.tip = Some(plan.tip.clone());
        report.base_tip = Some(plan.target.commit.clone());
        report.diff = plan.diff_stat(repo).await;
        report.upstream.clone_from(&plan.upstream);
        report.conflicts = plan.conflicts.clone().unwrap_or_default();
        report.warnings = match self {
            Self::Own(task, part) => plan::warnings(repo, task, part, plan).await,
            Self::Remote(_, remote_branch) => {
                plan.warnings(repo, remote_branch.base_ref(), remote_branch.base_commit()).await
            }
        };
        report.warnings.extend(worktree::submodules::warnings(repo, self.trusted_folder(), plan).await);
    }

    async fn strayed(self, repo: &Repo) -> Option<String> {
        match self {
            Self::Own(_, part) => worktree::stray_warning(repo, part.checkout, part.index == 0).await,
            Self::Remote(_, remote_branch) => remote_branch.strayed.clone(),
        }
    }

    async fn uncommitted(self, repo: &Repo) -> Vec<String> {
        let Self::Own(_, part) = self else { return Vec::new() };
        async { worktree::uncommitted_files(&part.checkout.open(repo).await?, &part.checkout.base_commit).await }
            .await
            .unwrap_or_default()
    }

    /// Says so if the worktree has changes that no merge would take.
    pub(super) async fn left_out(self, repo: &Repo) -> Option<String> {
        let files = self.uncommitted(repo).await;
        match self {
            Self::Remote(_, pb::RemoteBranch { dirty: true, machine, .. }) => {
                Some(format!("its worktree on {machine} has uncommitted changes"))
            }
            _ => (!files.is_empty()).then(|| format!("its worktree has uncommitted changes: {}", some_of(&files))),
        }
    }

    async fn nothing_to_land(self, repo: &Repo, plan: &LandPlan) -> Error {
        let (branch, landed_on) = (self.branch(), plan.target.name());
        let message = match &plan.upstream {
            Some(upstream) => format!("{} already has every change of {branch}", upstream.r#ref),
            None if plan.ahead == 0 => format!("{branch} has no commit that {landed_on} lacks"),
            None => format!("merging {branch} would change no file of {landed_on}"),
        };
        match self.left_out(repo).await {
            Some(left_out) => Error::new(Code::EmptyBranchDirtyWorktree, format!("{message}, but {left_out}"))
                .files(self.uncommitted(repo).await),
            None => Error::new(Code::EmptyBranch, message),
        }
    }

    /// Without `--onto`, the main checkout has to be on the base, so that nobody is surprised by where it went.
    async fn require_checked_out(
        self,
        repo: &Repo,
        terms: &LandOptions,
        is_one_of_several: bool,
        report: &mut pb::LandProbe,
    ) -> Result<()> {
        let base = report.landed_on.clone();
        let onto = |branch: &str| self.command(terms, is_one_of_several, branch);
        let shown = |branch: &str| {
            let words = onto(branch);
            format!("`rove {}`", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
        };
        match worktree::current_branch_to_land_on(repo, self.local_branch()).await {
            Ok(current) if current == base || base.is_empty() => Ok(()),
            Ok(current) => {
                let message = format!("the task's base is {base}, but {} is on {current}", repo.root().display());
                let hint = format!(
                    "{} lands it on its base. {} lands it on {current}, with every commit of {base} that it has.",
                    shown(&base),
                    shown(&current)
                );
                report.checked_out = Some(current);
                Err(Error::new(Code::BaseMismatch, message).hint(hint).next(onto(&base)))
            }
            Err(refusal) if refusal.hint.is_some() || base.is_empty() => Err(refusal),
            Err(refusal) => Err(refusal.hint(format!("Check out {base}, or run {}.", shown(&base)))),
        }
    }

    /// The same `land` again, onto `branch`.
    fn command(self, terms: &LandOptions, is_one_of_several: bool, branch: &str) -> Vec<String> {
        let mut words =
            ["api", "land", "--task-id", self.task_id().as_str(), "--onto", branch].map(String::from).to_vec();
        for (flag, is_given) in [
            ("--here", matches!(self, Self::Remote(..))),
            ("--strategy=squash", terms.strategy == Strategy::Squash),
            ("--remove-worktree=false", terms.afterwards == super::WorktreeAction::Keep),
            ("--delete-branch", terms.delete_branch),
            ("--verified", terms.verified),
            ("--now", terms.now),
        ] {
            words.extend(is_given.then(|| flag.to_owned()));
        }
        let only = if is_one_of_several { Some(self.name()) } else { terms.only.clone() };
        let tips = Some(terms.expected_tips.join(",")).filter(|tips| !tips.is_empty());
        let bases: Vec<_> = terms.expected_bases.iter().map(ExpectedBase::to_string).collect();
        let bases = Some(bases.join(",")).filter(|bases| !bases.is_empty());
        for (flag, value) in
            [("repo", only), ("message", terms.message.clone()), ("expect-tip", tips), ("expect-base", bases)]
        {
            words.extend(value.map(|value| format!("--{flag}={value}")));
        }
        words
    }

    async fn require_verified(self, repo: &Repo, plan: &LandPlan, terms: &LandOptions) -> Result<()> {
        let passed = match self {
            Self::Own(task, part) => verification::passed_tree(repo, task, part).await,
            Self::Remote(_, remote_branch) => {
                remote_branch.verified_tree.clone().ok_or_else(|| remote_branch.unverified().to_owned())
            }
        };
        let verify = ["api", "verify", "--help"];
        let passed = passed.map_err(|doubt| Error::new(Code::NotVerified, doubt).next(verify))?;
        if passed == plan.tree {
            return Ok(());
        }
        let landed_on = plan.target.name();
        if repo.tree_of(&plan.tip).await? != passed {
            let message = format!("the files of {} are not those that were verified", self.branch());
            return Err(Error::new(Code::NotVerified, message).next(verify));
        }
        let message = format!("{landed_on} has changes that the task was not verified with");
        let refusal = Error::new(Code::NotVerified, message);
        Err(match terms.onto.is_none() && plan.target.base.commit == plan.target.commit {
            true => refusal.hint("Sync it, and verify it again.").next([
                "api",
                "sync",
                "--task-id",
                self.task_id().as_str(),
            ]),
            false => refusal.hint(format!("Run `update --base-branch {landed_on}`, sync it, and verify it again.")),
        })
    }
}
