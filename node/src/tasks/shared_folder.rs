//! Makes a child that works in its parent's folder.

use rove_engines::EnginePin;

use super::workspace;
use crate::model::{Workspace, WorkspaceState};
use crate::tasks::prelude::*;

/// Makes a child that works in `parent`'s folder. Store it before dropping the guard, which keeps the folder in place.
pub(crate) async fn shared_child(
    core: &Core,
    git: &Git,
    parent: &Task,
    title: String,
    engine: EnginePin,
) -> Result<(Task, Guard)> {
    let (owner, guard) = super::lock(core, parent.folder_owner().as_str()).await?;
    let owner = if owner.folder().is_some() { owner } else { workspace::ensure(core, git, owner).await? };
    let workspace = Workspace {
        owner: Some(owner.id.clone()),
        subpath: parent.workspace.subpath.clone(),
        extras: owner.workspace.extras.clone(),
        spent: owner.workspace.spent.clone(),
        remote: owner.workspace.remote.clone(),
        sandbox: owner.workspace.sandbox.clone(),
        ..Workspace::new(Backend::Shared, WorkspaceState::OnDisk, owner.checkout().clone())
    };
    let child = Task {
        parent: Some(parent.top_level_id().clone()),
        project: parent.project.clone(),
        repo_id: parent.repo_id.clone(),
        ..Task::new(ids::fresh(), title, workspace, engine)
    };
    Ok((child, guard))
}
