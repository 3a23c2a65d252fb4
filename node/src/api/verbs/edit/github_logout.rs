use rove_git::github::account;

use crate::api::verbs::github::{gh, report};
use crate::api::verbs::prelude::*;

pub(crate) async fn github_logout(
    call: Call,
    _: pb::GithubLogoutRequest,
    flow: &DeviceFlow,
) -> Result<pb::GithubStatusReply> {
    account::sign_out(&gh(&call).await).await?;
    flow.forget_failure();
    Ok(report(&call, flow).await)
}
