//! The verbs that change a task's files under its agent. The machine with the files cannot see an agent elsewhere.

use std::sync::Arc;

use bytes::Bytes;
use rove_proto::pb::{CollectRequest, RemoveWorktreeRequest, RewindRequest, State};
use rove_proto::{Code, Error, Result};

use crate::call::Call;
use crate::halves::reads::distant_agent;

pub(super) async fn rewind(call: Arc<Call>, request: RewindRequest) -> Result<Bytes> {
    pass_on_at_rest(&call, &request.task_id, request.force).await
}

pub(super) async fn remove_worktree(call: Arc<Call>, request: RemoveWorktreeRequest) -> Result<Bytes> {
    pass_on_at_rest(&call, &request.task_id, request.force).await
}

async fn pass_on_at_rest(call: &Call, task: &str, force: bool) -> Result<Bytes> {
    if let Some(agent) = distant_agent(call, task).await?.filter(|_| !force) {
        let mut task_ids = agent.read_mirror(|mirror| mirror.children(task));
        task_ids.retain(|child| agent.files_elsewhere(child).is_some_and(|files| files.task == task));
        task_ids.push(task.to_owned());
        for attempt in call.ask(&agent, &CollectRequest { task_ids, ..Default::default() }).await?.tasks {
            if attempt.activity.is_some_and(|now| matches!(now.state(), State::Running | State::PermissionNeeded)) {
                return Err(Error::new(
                    Code::TaskBusy,
                    format!("an engine is at work on the files: {}", attempt.task_id),
                )
                .task(&attempt.task_id)
                .hint("Interrupt it first, or pass --force."));
            }
        }
    }
    call.pass_on().await
}
