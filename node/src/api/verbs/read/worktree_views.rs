//! Finds and opens the repository that a `worktree-` verb reads.

use rove_git::worktree::diff::Comparison;

use crate::api::verbs::prelude::*;
use crate::model::TaskRepo;
use crate::tasks::plan::RepoPlan;

pub(crate) struct ViewedRepo {
    task: Arc<Task>,
    index: usize,
    pub is_on_disk: bool,
}

impl ViewedRepo {
    pub(crate) async fn new(task: Arc<Task>, index: usize) -> Self {
        let is_on_disk = match task.parts()[index].folder() {
            Some(folder) => tokio::fs::try_exists(folder).await.unwrap_or(true),
            None => false,
        };
        Self { task, index, is_on_disk }
    }

    /// The repository that `repo` names, or else the task's first.
    pub(crate) async fn find(call: &Call, id: &str, repo: Option<&str>) -> Result<Self> {
        let task = tasks::find(call.core, id)?;
        let index = tasks::parts_named(&task, repo)?[0].index;
        Ok(Self::new(task, index).await)
    }

    pub(crate) fn part(&self) -> TaskRepo<'_> {
        self.task.parts()[self.index]
    }

    pub(crate) fn base(&self) -> Option<&str> {
        Some(self.part().checkout.base_commit.as_str()).filter(|commit| !commit.is_empty())
    }

    pub(crate) fn folder(&self) -> Result<&Path> {
        self.part().folder().filter(|_| self.is_on_disk).ok_or_else(|| tasks::no_worktree(&self.task))
    }

    pub(crate) async fn open(&self, call: &Call) -> Result<Repo> {
        Repo::open(&call.git().await, self.folder()?).await
    }

    /// Returns `None` for a user's own folder that has no branch to compare with.
    pub(crate) async fn plan(&self, call: &Call) -> Result<Option<RepoPlan>> {
        let part = self.part();
        let repo = Repo::open(&call.git().await, &part.checkout.repo).await?;
        match self.task.has_base() {
            true => RepoPlan::new(call.core, &repo, &self.task, part, &call.caller).await.map(Some),
            false => Ok(RepoPlan::of_folder(repo).await),
        }
    }

    pub(crate) async fn diff(&self, call: &Call) -> Result<pb::RepoDiff> {
        let mut diff = pb::RepoDiff { name: self.part().name.to_owned(), ..Default::default() };
        let add = |diff: &mut pb::RepoDiff, (files, is_cut): (Vec<_>, bool)| {
            diff.files.extend(files);
            diff.truncated = diff.truncated.or(is_cut.then_some(true));
        };
        match self.plan(call).await {
            Ok(Some(planned)) => {
                add(&mut diff, Comparison::committed(&planned.holder, planned.range().await?).files().await?);
                let RepoPlan { plan, warnings, .. } = planned;
                diff.base = Some(plan.target.base.name);
                diff.tip = Some(plan.tip);
                diff.base_tip = Some(plan.target.commit);
                diff.conflicts = plan.conflicts.unwrap_or_default();
                diff.upstream = plan.upstream;
                diff.warnings = warnings;
            }
            Ok(None) => {}
            Err(cause) if cause.code() == Code::TransferFailed => return Err(cause),
            Err(cause) => diff.warnings.push(format!("no commit is listed: {cause}")),
        }
        if self.is_on_disk {
            let worktree = self.open(call).await?;
            let uncommitted = Comparison::with_files(&worktree, None, self.base()).await?;
            add(&mut diff, uncommitted.files().await?);
            diff.warnings.extend(uncommitted.warning);
        }
        Ok(diff)
    }
}
