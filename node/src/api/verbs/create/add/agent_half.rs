//! The agent's half of a task whose worktree a hub has had cut on another machine.

use rove_engines::Catalog;
use rove_git::worktree::Checkout;
use rove_proto::pb::{AddReply, AddRequest, RemoteFiles, TaskStatus};
use rove_proto::{Code, Error, Result};
use rove_runtime::{Settings, fail_point};

use super::{Call, work};
use crate::api::server::Origin;
use crate::model::{Backend, Remote, Task, Workspace, WorkspaceState};
use crate::tasks::create::{self, Attempt, Plan, Run};
use crate::tasks::requests::Operation;
use crate::tasks::{link_folder, title, tree};

pub(super) async fn add(call: &Call, request: &AddRequest, files: &RemoteFiles) -> Result<AddReply> {
    let node = call.node;
    if call.origin != Origin::ThisMachine {
        return Err(Error::new(Code::Unsupported, "only its own machine can start an agent whose files are elsewhere"));
    }
    let parent = request.parent.as_deref().map(|id| tree::top_of(node, id)).transpose()?;
    let (settings, folder) = (Settings::read(&node.home).await?, link_folder::path(&node.home, files)?);
    // This machine need not have a checkout.
    let project = call.project(request.repo.first().map_or("", String::as_str)).await.ok();
    let engine = match request.command() {
        "" => Catalog(&settings).default_for(project.as_ref().map_or(&folder, |project| &project.root)),
        command => Catalog(&settings).resolve(command),
    }?;
    let pin = engine.pin(request.model.clone(), request.effort.clone())?;

    let remote = Remote {
        node: files.node_id.as_str().into(),
        machine: files.machine.clone(),
        task: files.task_id.as_str().into(),
        path: files.path.clone(),
        repo_id: files.repo_id.clone(),
    };
    let (id, checkout) =
        (remote.task.clone(), Checkout { branch: files.branch.clone(), ..Checkout::of_folder(folder) });
    let workspace =
        Workspace { remote: Some(remote), ..Workspace::new(Backend::Remote, WorkspaceState::OnDisk, checkout) };
    let title = title::flatten(&files.title).unwrap_or_else(|| title::PLACEHOLDER.to_owned());
    let task = Task {
        status: request.status.map_or(TaskStatus::Backlog, |_| request.status()),
        pinned: request.pin,
        dispatcher: call.sender(),
        requires_reports: request.require_report,
        parent: parent.map(|parent| parent.id.clone()),
        repo_id: project.as_ref().and_then(|project| project.id.clone()),
        project: project.map(|project| project.root),
        ..Task::new(id.clone(), title, workspace, pin)
    };
    let plan = Plan {
        attempts: vec![Attempt { task: id, engine: engine.choice(&task.engine), number: 1 }],
        group: None,
        work: work(call, request),
        machine: None,
        repo_resolved_from: None,
        identity_warning: call.caller.identity_warning.clone(),
        warnings: task.engine.foreign_model_warning().into_iter().collect(),
        inheritance: None,
        tier_auto: None,
    };
    link_folder::write(&node.home, &task, &files.instructions).await?;
    fail_point!("add.agent-folder-written");
    let (journalled, operation) = (call.request.clone(), Operation::Add(plan.clone()));
    node.store.write(move |tx| tx.journal(&journalled, &operation).and_then(|()| tree::plant(tx, task))).await?;
    fail_point!("add.agent-journalled");
    create::carry_out(node, &call.request, plan, Run::First { repo: None, caller: &call.caller }).await
}
