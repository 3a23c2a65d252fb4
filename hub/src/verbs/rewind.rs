use std::sync::Arc;

use bytes::Bytes;
use rove_proto::pb::{CollectRequest, RewindRequest, State};
use rove_proto::{Code, Error, Result};

use crate::call::Call;
use crate::halves::reads::distant_agent;

/// The machine with a task's files cannot see whether an agent elsewhere is at work on them.
pub(super) async fn rewind(call: Arc<Call>, request: RewindRequest) -> Result<Bytes> {
    let task = &request.task_id;
    if let Some(agent) = distant_agent(&call, task).await?.filter(|_| !request.force) {
        let mut task_ids = agent.read_mirror(|mirror| mirror.children(task));
        task_ids.retain(|child| agent.files_elsewhere(child).is_some_and(|files| files.task == *task));
        task_ids.push(task.clone());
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
