use rove_git::github::{DeviceFlow, account};
use rove_proto::Result;
use rove_proto::pb::{self, GithubStatusReply};

use crate::api::verbs::Call;
use crate::api::verbs::github::{gh, report};

pub(crate) async fn github_logout(
    call: Call,
    _: pb::GithubLogoutRequest,
    device_flow: &'static DeviceFlow,
) -> Result<GithubStatusReply> {
    account::sign_out(&gh(&call).await).await?;
    device_flow.forget_failure();
    Ok(report(&call, device_flow).await)
}
