//! Makes both halves of a task: first the files, and then the agent, which may start on them at once.

use std::sync::Arc;

use rove_proto::ids::{RequestId, TaskId};
use rove_proto::pb::files_client::FilesClient;
use rove_proto::pb::{self, AddReply, AddRequest, RemoteFiles};
use rove_proto::{Code, Error, Result, rpc};
use rove_runtime::{daemon, fail_point};

use super::pending_worktree::{self, Unjoined};
use crate::call::Call;
use crate::features::add_plan::Part;
use crate::fleet::connection::Connection;
use crate::fleet::link::{LOCAL, Link};
use crate::fleet::resend;

/// More than any title takes.
const PROMPT_HEAD_CHARS: usize = 2_000;

/// The machine, or `auto`, that is to have only the files.
pub(crate) fn wanted(call: &Call, request: &AddRequest) -> Result<Option<String>> {
    let (named, rival) = (call.machine.clone().filter(|machine| machine != LOCAL), request.flag_against_workspace_on());
    let Some(machine) = &request.workspace_on else { return Ok(named.filter(|_| rival.is_none())) };
    match rival.or(named.map(|_| "--machine")) {
        Some(rival) => {
            let message = format!("--workspace-on keeps one agent here and its worktree there, so it excludes {rival}");
            Err(Error::usage(Code::ConflictingFlags, "add", message))
        }
        None => Ok(Some(machine.clone())),
    }
}

pub(crate) async fn create(call: Arc<Call>, request: AddRequest, part: Part, task: TaskId) -> Result<AddReply> {
    let (hub, link) = (call.hub, call.hub.machine(&part.machine).await?);
    let _turn = hub.joins.lock(&task).await;
    let unjoined = Unjoined { task, machine: part.machine.clone(), owns_branch: request.branch.is_none() };
    unjoined.record(hub).await?;
    fail_point!("hub.files-noted");
    let outcome = join(&call, &link, request, &part, &unjoined.task).await;
    let is_in_doubt = outcome.as_ref().is_err_and(|it| it.is_in_doubt() || it.code() == Code::MachineUnreachable);
    if outcome.is_ok() {
        unjoined.forget(hub).await?;
    } else if is_in_doubt || unjoined.settle(hub).await.is_err() {
        unjoined.settle_later(hub);
    }
    outcome
}

async fn join(call: &Call, link: &Link, request: AddRequest, part: &Part, task: &TaskId) -> Result<AddReply> {
    // Kept, because a node knows a retry by its being the very same request.
    let key: RequestId = pending_worktree::files_key(task);
    let files: RemoteFiles = match call.hub.store.plan(&key, b"", None).await? {
        Some(earlier) => serde_json::from_value(earlier).map_err(Error::internal)?,
        None => {
            let files = cut(call, link, &request, part, task).await?;
            fail_point!("hub.files-cut");
            call.hub.store.plan(&key, b"", Some(serde_json::json!(files))).await?;
            files
        }
    };
    fail_point!("hub.files-recorded");
    let (machine, remote_path) = (Some(files.machine.clone()), Some(files.path.clone()));
    let notes = call.hub.notes_elsewhere(call.hub.local(), link.repo_of_task(task.as_str())).await;
    let agent = AddRequest { remote_files: Some(files), clone: false, ..request };
    let reply = call.ask_with_notes(call.hub.local(), &agent, notes).await?;
    Ok(AddReply { machine, remote_task_id: Some(task.to_string()), remote_path, ..reply })
}

/// The task's id makes this happen once. The call's own id would not do: after a worktree had been taken back, a retry
/// would still be told that it was there.
async fn cut(call: &Call, link: &Link, request: &AddRequest, part: &Part, task: &TaskId) -> Result<RemoteFiles> {
    if call.is_retry() {
        match describe(link, task).await {
            Err(error) if error.code() == Code::TaskNotFound => {}
            described => return described,
        }
    }
    let half = pb::RemoteAgent {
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
        remote_agent: Some(half),
        ..Default::default()
    };
    super::ask(link, &worktree).await?;
    describe(link, task).await
}

async fn describe(link: &Link, task: &TaskId) -> Result<RemoteFiles> {
    let ask = |connection: Arc<Connection>| {
        let request = pb::DescribeFilesRequest { task_id: task.to_string() };
        let mut client = FilesClient::new(connection.channel.clone()).max_decoding_message_size(rpc::MAX_REQUEST_BYTES);
        async move { client.describe(request).await }
    };
    let files = resend::read(link, ask).await?.into_inner();
    Ok(RemoteFiles { task_id: task.to_string(), machine: link.alias.clone(), ..files })
}
