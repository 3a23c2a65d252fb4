use rove_git::github::{DeviceFlow, account};

use crate::api::verbs::github::{gh, report};
use crate::api::verbs::prelude::*;

pub(crate) async fn github_logout(
    call: Call,
    _: pb::GithubLogoutRequest,
    device_flow: &DeviceFlow,
) -> Result<pb::GithubStatusReply> {
    account::sign_out(&gh(&call).await).await?;
    device_flow.forget_failure();
    Ok(report(&call, device_flow).await)
}
