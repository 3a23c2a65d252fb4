//! One branch to land, which belongs to a task on this machine or on another.

use rove_git::worktree::{EarlierLanding, LandPlan, Target, TaskCommits, some_of};
use rove_proto::targets::is_commit_id;

use crate::tasks::prelude::*;
use crate::tasks::{plan, verification};

#[derive(Clone, Copy)]
pub(super) enum BranchToLand<'a> {
    Own(&'a Task, TaskRepo<'a>),
    /// A branch of another machine's task, whose commits are here.
    Remote(&'a TaskId, &'a pb::RemoteBranch),
}

/// Describes a branch to the machine that is to land it. The hub adds `repo` and `machine`.
pub(crate) async fn remote_branch(core: &Core, git: &Git, task: &Task, part: TaskRepo<'_>) -> Result<pb::RemoteBranch> {
    let repo = Repo::open(git, &part.checkout.repo).await?;
    let name = part.checkout.branch.clone();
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
        Some(target) => plan::published_by_others(&repo, &repo, part, target, &commit).await,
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
            Self::Remote(_, remote) => remote.name().to_owned(),
        }
    }

    pub(super) fn branch(self) -> &'a str {
        match self {
            Self::Own(_, part) => &part.checkout.branch,
            Self::Remote(_, remote) => remote.branch.as_ref().map_or("", |branch| &branch.name),
        }
    }

    /// The name that the branch has in this repository, if any.
    pub(super) fn local_branch(self) -> &'a str {
        if matches!(self, Self::Own(..)) { self.branch() } else { "" }
    }

    fn base_dir(self) -> &'a Path {
        match self {
            Self::Own(_, part) => &part.checkout.repo,
            Self::Remote(_, remote) => Path::new(&remote.repo),
        }
    }

    pub(super) fn is_sandboxed(self) -> bool {
        match self {
            Self::Own(task, _) => task.sandbox_dir().is_some(),
            Self::Remote(_, remote) => remote.sandboxed(),
        }
    }

    pub(super) fn earlier(self) -> Option<EarlierLanding<'a>> {
        match self {
            Self::Own(task, part) => task.workspace.earlier_merge_of(part.index).map(Merged::as_earlier),
            Self::Remote(_, remote) => is_commit_id(remote.landed_tip())
                .then(|| EarlierLanding { tip: remote.landed_tip(), commit: remote.landed_as() }),
        }
    }

    /// The task's worktree, if it is on this machine and not in a sandbox.
    pub(super) fn trusted_folder(self) -> Option<&'a Path> {
        match self {
            Self::Own(task, part) if task.sandbox_dir().is_none() => part.folder(),
            _ => None,
        }
    }

    /// An empty report, for the checks to fill.
    pub(super) fn report(self) -> pb::LandProbe {
        let base_dir = self.base_dir().to_string_lossy().into_owned();
        pb::LandProbe { branch: self.branch().to_owned(), base_dir, ..Default::default() }
    }

    pub(super) async fn open_base(self, git: &Git) -> Result<Repo> {
        let git = &if self.is_sandboxed() { git.without_hooks() } else { git.clone() };
        Repo::open(git, self.base_dir()).await.map_err(|error| error.with(|error| error.set_code(Code::UnreadableBase)))
    }

    /// Whether the repository has nothing to land, so that it does not hold up the task's other repositories.
    pub(super) fn is_idle(self, report: &pb::LandProbe) -> bool {
        let is_spent = matches!(self, Self::Own(task, part) if task.workspace.spent.contains(&part.index));
        is_spent
            || report.refusal() == Code::EmptyBranch
            || report.ahead == Some(0)
                && !matches!(report.refusal(), Code::EmptyBranchDirtyWorktree | Code::NotVerified)
    }

    pub(super) fn task_id(self) -> &'a str {
        match self {
            Self::Own(task, _) => task.id.as_str(),
            Self::Remote(id, _) => id.as_str(),
        }
    }

    pub(super) fn base_commit(self) -> &'a str {
        match self {
            Self::Own(_, part) => &part.checkout.base_commit,
            Self::Remote(_, remote) => remote.base_commit(),
        }
    }

    /// The repository's place among those of its task.
    pub(super) fn index(self) -> usize {
        match self {
            Self::Own(_, part) => part.index,
            Self::Remote(_, remote) => remote.part() as usize,
        }
    }

    pub(super) async fn base(self, core: &Core, repo: &Repo) -> Result<Target> {
        match self {
            Self::Own(task, part) => plan::target(core, repo, task, part, None).await,
            Self::Remote(_, remote) => Target::find(repo, remote.base_ref(), remote.base_commit(), "").await,
        }
    }

    pub(super) async fn plan(self, repo: &Repo, target: Target) -> Result<LandPlan> {
        let missing = || repo.missing_branch(self.branch());
        match self {
            Self::Own(task, part) => {
                let tip = repo.branch_tip(self.branch()).await?.ok_or_else(missing)?;
                plan::against(repo, repo, task, part, target, tip).await
            }
            Self::Remote(_, remote) => {
                let tip = remote.branch.as_ref().map(|branch| branch.commit.clone()).filter(|tip| is_commit_id(tip));
                let tip = tip.ok_or_else(missing)?;
                // The other machine is believed only about this target branch, and about commits that would land
                // anyway.
                let upstream = remote.upstream.as_ref().filter(|upstream| {
                    upstream.name == target.base.name
                        || upstream.name.split_once('/').is_some_and(|(_, branch)| branch == target.name())
                });
                let published = match upstream {
                    Some(it) if is_commit_id(&it.commit) && repo.reaches(&tip, &it.commit).await => Some(it.clone()),
                    _ => None,
                };
                let (base_ref, base_commit) = (remote.base_ref(), remote.base_commit());
                let commits = TaskCommits { tip, base_ref, base_commit, published, earlier: self.earlier() };
                LandPlan::new(repo, target, commits).await
            }
        }
    }

    pub(super) async fn describe(self, repo: &Repo, plan: &LandPlan, report: &mut pb::LandProbe) {
        report.ahead = Some(plan.ahead);
        report.tip = Some(plan.tip.clone());
        report.base_tip = Some(plan.target.commit.clone());
        report.diff = plan.diff_stat(repo).await;
        report.upstream.clone_from(&plan.upstream);
        report.conflicts = plan.conflicts.clone().unwrap_or_default();
        report.warnings = match self {
            Self::Own(task, part) => plan::warnings(repo, task, part, plan).await,
            Self::Remote(_, remote) => plan.warnings(repo, remote.base_ref(), remote.base_commit()).await,
        };
        report.warnings.extend(worktree::submodules::warnings(repo, self.trusted_folder(), plan).await);
    }

    pub(super) async fn strayed(self, repo: &Repo) -> Option<String> {
        match self {
            Self::Own(_, part) => worktree::stray_warning(repo, part.checkout, part.index == 0).await,
            Self::Remote(_, remote) => remote.strayed.clone(),
        }
    }

    pub(super) async fn uncommitted(self, repo: &Repo) -> Vec<String> {
        let Self::Own(_, part) = self else { return Vec::new() };
        let Ok(worktree) = part.checkout.open(repo).await else { return Vec::new() };
        worktree::uncommitted_files(&worktree, &part.checkout.base_commit).await.unwrap_or_default()
    }

    /// Describes the worktree's uncommitted changes, if it has any.
    pub(super) async fn uncommitted_note(self, repo: &Repo) -> Option<String> {
        let files = self.uncommitted(repo).await;
        match self {
            Self::Remote(_, pb::RemoteBranch { dirty: true, machine, .. }) => {
                Some(format!("its worktree on {machine} has uncommitted changes"))
            }
            _ => (!files.is_empty()).then(|| format!("its worktree has uncommitted changes: {}", some_of(&files))),
        }
    }
}
