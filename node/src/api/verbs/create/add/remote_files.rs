//! Makes the task of an agent whose worktree is on another machine.

use rove_git::worktree::Checkout;

use super::engines::{self, ChosenEngines};
use super::spec::{NewTask, Parent};
use crate::api::verbs::prelude::*;
use crate::model::Remote;
use crate::tasks::link_folder;

/// Also writes the task's link folder.
pub(super) async fn task(
    call: &Call,
    settings: &Settings,
    spec: &NewTask<'_>,
    files: &pb::RemoteFiles,
    repo: &str,
) -> Result<(Task, ChosenEngines)> {
    let core = call.core;
    if call.origin != Origin::ThisMachine {
        return Err(Error::new(Code::Unsupported, "only its own machine can start an agent whose files are elsewhere"));
    }
    let parent =
        if let Parent::Named(id) = spec.parent { Some(tree::parent_for_child_of(core, id)?.id.clone()) } else { None };
    let folder = link_folder::path(&core.home, files)?;
    // This machine need not have a checkout.
    let project = call.project(repo).await.ok();
    let chosen = engines::choose(call, settings, spec, project.as_ref().map_or(&folder, |it| &it.root)).await?;

    let remote = Remote {
        node: files.node_id.as_str().into(),
        machine: files.machine.clone(),
        task: files.task_id.as_str().into(),
        path: files.path.clone(),
        repo_id: files.repo_id.clone(),
    };
    let id = remote.task.clone();
    let checkout = Checkout { branch: files.branch.clone(), ..Checkout::of_folder(folder) };
    let workspace =
        Workspace { remote: Some(remote), ..Workspace::new(Backend::Remote, WorkspaceState::OnDisk, checkout) };
    let title = title::flatten(&files.title).unwrap_or_else(|| title::PLACEHOLDER.to_owned());
    let task = Task {
        parent,
        repo_id: project.as_ref().and_then(|project| project.id.clone()),
        project: project.map(|project| project.root),
        ..Task::new(id, title, workspace, chosen.drafts[0].pin.clone())
    };
    link_folder::write(&core.home, &task, &files.instructions).await?;
    fail_point!("add.agent-folder-written");
    Ok((task, chosen))
}
