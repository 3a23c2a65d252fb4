//! What another machine needs to know of a task before it lands it.

use rove_git::{Git, Repo};
use rove_runtime::prelude::*;

use crate::tasks::{self, Core, landing};

/// `only` names one of the task's repositories.
pub(super) async fn branches(core: &Core, git: &Git, id: &str, only: Option<&str>) -> Result<Vec<pb::TaskBranch>> {
    let task = tasks::find(core, id)?;
    tasks::require_own_branch(&task)?;
    tasks::export_if_sandboxed(git, &task).await?;
    let mut parts = tasks::parts_named(&task, only)?;
    parts.retain(|part| task.workspace.extras.is_empty() || !task.workspace.spent.contains(&part.index));
    let mut branches = Vec::new();
    for part in parts {
        let repo = Repo::open(git, &part.checkout.repo).await?;
        let mut remote_branch = landing::remote_branch(core, git, &task, part).await?;
        remote_branch.repo = repo.root().to_string_lossy().into_owned();
        let pb::Revision { name, commit } = remote_branch.branch.clone().unwrap_or_default();
        let unverified = match &remote_branch.verified_tree {
            Some(passed) if repo.tree_of(&commit).await? == *passed => None,
            Some(_) => Some(format!("the files of {name} are not those that were verified")),
            None => Some(remote_branch.unverified().to_owned()),
        };
        let identity = Some(repo.identity().await);
        branches.push(pb::TaskBranch { remote_branch: Some(remote_branch), identity, unverified });
    }
    Ok(branches)
}

pub(super) async fn require_rest(core: &Core, request: pb::RestRequest) -> Result<pb::AtRest> {
    let task = tasks::find(core, &request.task_id)?;
    let caller = pb::Caller { verified: request.caller, ..Default::default() };
    match request.wait {
        true => landing::await_rest(core, &task, &caller).await?,
        false => landing::require_rest(core, &task, &caller, Duration::ZERO).await?,
    }
    Ok(pb::AtRest { engine_kept: landing::why_engine_is_needed(core, &task).await })
}
