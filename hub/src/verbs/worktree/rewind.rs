use crate::features::remote_workspace::agent_at_rest::require_agent_at_rest;
use crate::verbs::prelude::*;

pub(crate) async fn rewind(call: Arc<Call>, request: pb::RewindRequest) -> Result<Bytes> {
    if !request.force {
        require_agent_at_rest(&call, &request.task_id).await?;
    }
    let reply = pass_on(&call).await?;
    let rewound: pb::RewindReply = rpc::decode(&reply)?;
    if let Some(target) = rewound.target.filter(|target| target.overlapped()) {
        let n = target.n;
        call.notify(format!("checkpoint {n} was overlapped by the next turn, and may hold some of its edits"));
    }
    Ok(reply)
}
