use rove_git::github::account;
use rove_proto::Result;
use rove_proto::pb::{self, GithubStatusReply};

use crate::api::verbs::Call;
use crate::api::verbs::github::{gh, report};

pub(crate) async fn logout(call: Call, _: pb::GithubLogoutRequest) -> Result<GithubStatusReply> {
    account::sign_out(&gh(&call).await).await?;
    call.node.device_flow.forget_failure();
    Ok(report(&call).await)
}
