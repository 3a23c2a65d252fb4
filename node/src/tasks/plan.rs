//! Works out what landing one of a task's repositories would merge. Every verb that shows this uses the same plan.

use rove_git::repo::Head;
use rove_git::worktree::{LandPlan, Target, TaskCommits};
use rove_proto::pb::PrLifecycle;
use rove_proto::targets::is_commit_id;

use crate::tasks::prelude::*;

/// How many forks of forks are followed to find a base.
const MAX_FORK_DEPTH: usize = 16;

pub(crate) struct RepoPlan {
    /// The repository that has the commits: the task's own, or its sandbox's clone.
    pub holder: Repo,
    pub plan: LandPlan,
    /// The worktree's HEAD, if it has left the task's branch.
    pub head: Option<String>,
    /// The earlier merge that took all of the branch's commits.
    pub merged: Option<Merged>,
    pub warnings: Vec<String>,
}

impl RepoPlan {
    /// `caller` supplies the target if that is a branch on the caller's machine.
    pub(crate) async fn new(
        core: &Core,
        repo: &Repo,
        task: &Task,
        part: TaskRepo<'_>,
        caller: &pb::Caller,
    ) -> Result<Self> {
        let given = caller.target(task.id.as_str(), part.index);
        // A task that works in another's folder has that task's branch, base and merges.
        let owner = task.workspace.owner.as_ref().and_then(|owner| core.store.task(owner.as_str()).ok());
        let task = owner.as_deref().unwrap_or(task);
        let part = task.parts().get(part.index).copied().unwrap_or(part);
        let holder = part.checkout.holder(repo).await?;
        let (tip, head) = worktree::tips(repo, &holder, part.checkout).await;
        let last = task.workspace.merge_of(part.index);
        let tip = tip.or_else(|| last.map(|merged| merged.tip.clone()));
        let tip = tip.ok_or_else(|| repo.missing_branch(&part.checkout.branch))?;

        let target = target(core, repo, task, part, given).await?;
        let is_unchanged = last.is_some_and(|merged| merged.tip == tip);
        // Unless another machine has sent the branch that it merged into, only the record knows of that merge.
        let is_out_of_sight = |merged: &Merged| !merged.is_here && given.is_none_or(|given| given.name != merged.on);
        let has_landed = is_unchanged && last.is_some_and(is_out_of_sight);
        let mut plan = against(repo, &holder, task, part, target, tip).await?;
        if has_landed {
            plan = plan.already_landed();
        }
        let merged = last.filter(|_| plan.is_empty() && (is_unchanged || task.workspace.landed.is_some())).cloned();
        let mut warnings = warnings(&holder, task, part, &plan).await;
        if head.is_some() {
            warnings.extend(worktree::stray_warning(repo, part.checkout, part.index == 0).await);
        }
        Ok(Self { holder, plan, head, merged, warnings })
    }

    /// For a user's folder, which has no base: compares HEAD with the trunk, or the trunk with its remote.
    pub(crate) async fn of_folder(repo: Repo) -> Option<Self> {
        let Head { branch, commit } = repo.head().await.ok()?;
        let (branch, tip) = (branch.unwrap_or_default(), commit?);
        let found = Target::trunk(&repo, &tip, &branch).await.ok()?;
        let base = found.map_or_else(|| pb::Revision { name: branch, commit: tip.clone() }, |target| target.base);
        let work = TaskCommits { tip, base_ref: "", base_commit: "", published: None, earlier: None };
        let plan = LandPlan::new(&repo, Target::at(base), work).await.ok()?;
        Some(Self { holder: repo, plan, head: None, merged: None, warnings: Vec::new() })
    }

    /// The commit against which the worktree's files show all that the task has done.
    pub(crate) async fn fork_of_worktree(&self, part: TaskRepo<'_>) -> Result<String> {
        match (&self.merged, &self.head) {
            (Some(merged), None) if merged.tip == self.plan.tip => Ok(merged.fork.clone()),
            (_, None) => self.plan.fork(&self.holder, &self.plan.tip).await,
            (_, Some(_)) => {
                let head = worktree::head(&self.holder, part.checkout).await;
                self.plan.fork(&self.holder, head.as_ref().unwrap_or(&self.plan.tip)).await
            }
        }
    }

    pub(crate) async fn measure(&self) -> pb::Base {
        pb::Base { head: self.head.clone(), warnings: self.warnings.clone(), ..self.plan.measure(&self.holder).await }
    }

    /// The two ends of what would land, or of what did.
    pub(crate) async fn range(&self) -> Result<[String; 2]> {
        match &self.merged {
            Some(merged) => Ok([merged.fork.clone(), merged.tip.clone()]),
            None => self.plan.range(&self.holder).await,
        }
    }
}

/// The branch that a part would land on: the one `given` by another machine, or else this machine's.
pub(crate) async fn target(
    core: &Core,
    repo: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    given: Option<&pb::Revision>,
) -> Result<Target> {
    if let Some(given) = given {
        if repo.tree_of(&given.commit).await.is_err() {
            let message = format!("the commits of {} have not reached the task's machine", given.name);
            return Err(Error::new(Code::TransferFailed, message));
        }
        return Ok(Target::at(given.clone()));
    }
    Target::find(repo, &base_ref(core, task, part), &part.checkout.base_commit, &part.checkout.branch).await
}

/// A fork starts at a commit of its original, and is meant for the same branch.
pub(super) fn base_ref(core: &Core, task: &Task, part: TaskRepo<'_>) -> String {
    let original_of = |task: &Task| core.store.task(task.workspace.fork_of.as_ref()?.as_str()).ok();
    let originals = std::iter::successors(original_of(task), |original| original_of(original)).take(MAX_FORK_DEPTH);
    let own = &part.checkout.base_ref;
    let mut bases = [own.clone()].into_iter().chain(originals.map(|original| original.checkout().base_ref.clone()));
    bases.find(|base| !is_commit_id(base)).unwrap_or_else(|| own.clone())
}

/// The last published commit of other people that the branch has. A task's own commits stay in its diff even if pushed.
pub(super) async fn published_by_others(
    repo: &Repo,
    holder: &Repo,
    part: TaskRepo<'_>,
    target: &Target,
    tip: &str,
) -> Option<pb::Revision> {
    let published = worktree::published_part(repo, holder, target, tip).await?;
    let is_own = worktree::holds_own_commits(holder, &part.checkout.branch, &target.commit, &published.commit).await;
    (!is_own).then_some(published)
}

/// The plan of merging `tip` into `target`.
pub(super) async fn against(
    repo: &Repo,
    holder: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    target: Target,
    tip: String,
) -> Result<LandPlan> {
    let earlier = task.workspace.earlier_merge_of(part.index).map(Merged::as_earlier);
    let published = published_by_others(repo, holder, part, &target, &tip).await;
    let worktree::Checkout { base_ref, base_commit, .. } = part.checkout;
    LandPlan::new(holder, target, TaskCommits { tip, base_ref, base_commit, published, earlier }).await
}

pub(super) async fn warnings(holder: &Repo, task: &Task, part: TaskRepo<'_>, plan: &LandPlan) -> Vec<String> {
    let mut warnings = plan.warnings(holder, &part.checkout.base_ref, &part.checkout.base_commit).await;
    let is_open = |pull: &&pb::PrStatus| matches!(pull.lifecycle(), PrLifecycle::Open | PrLifecycle::ReadyToMerge);
    if let Some(pull) = task.supervision.pulls.of_parts.get(&part.index).filter(is_open)
        && !pull.base_ref.is_empty()
        && pull.base_ref != plan.target.name()
    {
        warnings.push(format!(
            "its pull request is against {}, but the task would land on {}; `update --base-branch` changes that",
            pull.base_ref,
            plan.target.name()
        ));
    }
    warnings
}
