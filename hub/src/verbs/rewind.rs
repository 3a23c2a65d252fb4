use std::sync::Arc;

use bytes::Bytes;
use rove_proto::Result;
use rove_proto::pb::RewindRequest;

use super::distant_agent::require_agent_at_rest;
use crate::call::Call;

pub(super) async fn rewind(call: Arc<Call>, request: RewindRequest) -> Result<Bytes> {
    if !request.force {
        require_agent_at_rest(&call, &request.task_id).await?;
    }
    call.pass_on().await
}
