use crate::api::verbs::prelude::*;
use crate::features::sandbox_limits;

pub(crate) async fn sandbox_instances_list(
    call: Call,
    _: pb::SandboxInstancesListRequest,
) -> Result<pb::SandboxInstancesListReply> {
    sandbox_limits::size::list(call.core, &Settings::read(&call.core.home).await?).await
}
