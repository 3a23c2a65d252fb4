//! Creates a task's records on both machines: first the files, and then the agent, which may start on them at
//! once.

use rove_proto::pb::files_client::FilesClient;
use rove_proto::pb::{AddReply, AddRequest, RemoteFiles};
use rove_runtime::{background, daemon};

use super::RemoteWorkspaces;
use super::pending_worktree::{self, PendingWorktree};
use crate::features::add_plan::AddPart;
use crate::features::prelude::*;

/// Enough of the prompt to make a title from.
const PROMPT_HEAD_CHARS: usize = 2_000;

/// The machine, or `auto`, that is to have only the files.
pub(crate) fn wanted(call: &Call, request: &AddRequest) -> Result<Option<String>> {
    let named = call.machine.clone().filter(|machine| machine != LOCAL);
    let conflict = request.flag_against_workspace_on();
    let Some(machine) = &request.workspace_on else { return Ok(named.filter(|_| conflict.is_none())) };
    match conflict.or(named.map(|_| "--machine")) {
        Some(conflict) => {
            let message =
                format!("--workspace-on keeps one agent here and its worktree there, so it excludes {conflict}");
            Err(Error::usage(Code::ConflictingFlags, "add", message))
        }
        None => Ok(Some(machine.clone())),
    }
}

impl RemoteWorkspaces {
    pub(crate) async fn create(
        &'static self,
        call: &Call,
        request: AddRequest,
        part: &AddPart,
        task: TaskId,
    ) -> Result<AddReply> {
        let link = self.fleet.machine(&part.machine).await?;
        let _lock = self.locks.lock(&task).await;
        let pending = PendingWorktree { task, machine: part.machine.clone(), owns_branch: request.branch.is_none() };
        self.fleet.store.save_operation(&pending).await?;
        fail_point!("hub.files-noted");
        let outcome = create_both(call, &link, request, part, &pending.task).await;
        let is_in_doubt = outcome.as_ref().is_err_and(|it| it.is_in_doubt() || it.code() == Code::MachineUnreachable);
        if outcome.is_ok() {
            self.fleet.store.close_operation(&pending).await?;
        } else if is_in_doubt || pending.try_to_settle(self.fleet).await.is_err() {
            background::spawn(PendingWorktree::KIND, move || self.settle(pending.clone()));
        }
        outcome
    }
}

async fn create_both(call: &Call, link: &Link, request: AddRequest, part: &AddPart, task: &TaskId) -> Result<AddReply> {
    // The description is stored, because a node recognises a retry only if the request is exactly the same.
    let key = pending_worktree::files_key(task);
    let files: RemoteFiles = match call.fleet.store.plan(&key, b"").await? {
        Some(earlier) => earlier,
        None => {
            let files = cut(call, link, &request, part, task).await?;
            fail_point!("hub.files-cut");
            call.fleet.store.save_plan(&key, b"", &files).await?;
            files
        }
    };
    fail_point!("hub.files-recorded");
    let (machine, remote_path) = (Some(files.machine.clone()), Some(files.path.clone()));
    let notes = call.fleet.notes_elsewhere(call.fleet.local(), link.repo_of_task(task.as_str())).await;
    let agent = AddRequest { remote_files: Some(files), clone: false, ..request };
    let reply = call.ask_with_notes(call.fleet.local(), &agent, notes).await?;
    Ok(AddReply { machine, remote_task_id: Some(task.to_string()), remote_path, ..reply })
}

/// Cuts the worktree. The task's id makes that happen once. The call's id would not do, since a retry after
/// the worktree's removal would be told that it still exists.
async fn cut(call: &Call, link: &Link, request: &AddRequest, part: &AddPart, task: &TaskId) -> Result<RemoteFiles> {
    if call.is_retry() {
        match describe(link, task).await {
            Err(error) if error.code() == Code::TaskNotFound => {}
            described => return described,
        }
    }
    let agent = pb::RemoteAgent {
        task_id: task.to_string(),
        agent_host: daemon::hostname(),
        prompt_head: request.prompt.as_ref().map(|text| text.trim_start().chars().take(PROMPT_HEAD_CHARS).collect()),
    };
    let worktree = AddRequest {
        repo: vec![part.repo.clone()],
        worktree_only: true,
        title: request.title.clone(),
        branch: request.branch.clone(),
        base_branch: request.base_branch.clone(),
        base_for: request.base_for.clone(),
        worktree_name: request.worktree_name.clone(),
        base: part.base.clone(),
        provenance: part.provenance.clone(),
        remote_agent: Some(agent),
        ..Default::default()
    };
    link.ask(&worktree).await?;
    describe(link, task).await
}

async fn describe(link: &Link, task: &TaskId) -> Result<RemoteFiles> {
    let files = link.rpc(pb::DescribeFilesRequest { task_id: task.to_string() }, async |to, it| {
        FilesClient::new(to.channel.clone()).max_decoding_message_size(rpc::MAX_REQUEST_BYTES).describe(it).await
    });
    let files = files.await?;
    Ok(RemoteFiles { task_id: task.to_string(), machine: link.alias.clone(), ..files })
}
