use crate::features::remote_workspace::agent_at_rest::require_agent_at_rest;
use crate::verbs::prelude::*;

pub(crate) async fn remove_worktree(call: Arc<Call>, request: pb::RemoveWorktreeRequest) -> Result<Bytes> {
    if !request.force {
        require_agent_at_rest(&call, &request.task_id).await?;
    }
    pass_on(&call).await
}
