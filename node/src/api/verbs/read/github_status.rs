use rove_git::github::DeviceFlow;
use rove_proto::Result;
use rove_proto::pb::{self, GithubStatusReply};

use crate::api::verbs::Call;
use crate::api::verbs::github::report;

pub(crate) async fn github_status(
    call: Call,
    _: pb::GithubStatusRequest,
    device_flow: &'static DeviceFlow,
) -> Result<GithubStatusReply> {
    Ok(report(&call, device_flow).await)
}
