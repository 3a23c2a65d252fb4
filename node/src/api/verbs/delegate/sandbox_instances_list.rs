use rove_proto::{Result, pb};
use rove_runtime::Settings;

use crate::api::verbs::Call;
use crate::features::sandbox_limits;

pub(crate) async fn instances(call: Call, _: pb::SandboxInstancesListRequest) -> Result<pb::SandboxInstancesListReply> {
    sandbox_limits::size::list(call.node, &Settings::read(&call.node.home).await?).await
}
