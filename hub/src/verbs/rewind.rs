use std::sync::Arc;

use bytes::Bytes;
use rove_proto::pb::RewindRequest;
use rove_proto::{Code, Result};

use super::land::require_rest;
use crate::call::Call;
use crate::halves::reads::distant_agent;

/// The machine with a task's files cannot see whether an agent elsewhere is at work on them.
pub(super) async fn rewind(call: Arc<Call>, request: RewindRequest) -> Result<Bytes> {
    let task = &request.task_id;
    if let Some(agent) = distant_agent(&call, task).await?.filter(|_| !request.force) {
        require_rest(&agent, task, None, false).await.map_err(|error| match error.code() {
            Code::TaskBusy => error.hint("Interrupt it first, or pass --force."),
            _ => error,
        })?;
    }
    call.pass_on().await
}
