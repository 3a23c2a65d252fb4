//! `update --base-branch`: checks and stores a task's new base.

use rove_git::worktree::Target;

use crate::api::verbs::prelude::*;

#[derive(Clone)]
pub(super) struct NewBase {
    part: usize,
    /// The base as the caller named it.
    name: String,
    /// The ref or commit that the name means in this repository.
    base_ref: String,
}

pub(super) async fn check(call: &Call, task: &Task, request: &pb::UpdateRequest) -> Result<Option<NewBase>> {
    let Some(name) = request.base_branch.clone() else { return Ok(None) };
    // The machine with the files has already changed the base, and this record has none.
    if request.branch_is_renamed && task.workspace.remote.is_some() {
        return Ok(None);
    }
    tasks::require_own_branch(task)?;
    let part = tasks::parts_named(task, request.repo.as_deref())?[0];
    let repo = Repo::open(&call.git().await, &part.checkout.repo).await?;
    let (base_ref, commit) = match call.caller.target(task.id.as_str(), part.index) {
        Some(given) if Target::named(&repo, &name).await?.is_some() => (name.clone(), given.commit.clone()),
        // Only the caller's machine has the branch.
        Some(given) => (given.commit.clone(), given.commit.clone()),
        None => Target::chosen(&repo, &name).await.map(|target| (target.base.name, target.base.commit))?,
    };
    if [Some(&part.checkout.branch), request.branch.as_ref()].contains(&Some(&base_ref)) {
        return Err(Error::new(Code::SameBranch, format!("{name} is the task's own branch")).task(&task.id));
    }
    if !repo.share_history(&commit, &part.checkout.base_commit).await? {
        return Err(Error::new(Code::BadRef, format!("{name} shares no history with the task")).task(&task.id));
    }
    Ok(Some(NewBase { part: part.index, name, base_ref }))
}

impl NewBase {
    /// Also updates the tasks that share the folder.
    pub(super) fn write(&self, tx: &mut Tx<'_>, id: &TaskId) -> Result<()> {
        for task in tx.tasks_where(|task| task.id == *id || tree::shares_folder_of(task, id)) {
            tx.update_task(&task.id, |task| {
                task.rebase(self.part, self.base_ref.clone());
                task.workspace.retarget(self.part, &self.name);
            })?;
        }
        Ok(())
    }
}
