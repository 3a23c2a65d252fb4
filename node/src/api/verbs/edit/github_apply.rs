use rove_git::github::{DeviceFlow, account};
use rove_proto::pb::{self, GithubStatusReply};
use rove_proto::{Error, Result};

use crate::api::server::Origin;
use crate::api::verbs::Call;
use crate::api::verbs::github::{gh, report};

pub(crate) async fn github_apply(
    call: Call,
    request: pb::GithubApplyRequest,
    device_flow: &'static DeviceFlow,
) -> Result<GithubStatusReply> {
    if call.origin == Origin::ThisMachine {
        return Err(Error::apply_is_for_sync());
    }
    account::sign_in_with(&gh(&call).await, &request.token).await?;
    device_flow.forget_failure();
    Ok(report(&call, device_flow).await)
}
