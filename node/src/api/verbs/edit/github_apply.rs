use rove_git::github::account;

use crate::api::verbs::github::{gh, report};
use crate::api::verbs::prelude::*;

pub(crate) async fn github_apply(
    call: Call,
    request: pb::GithubApplyRequest,
    flow: &DeviceFlow,
) -> Result<pb::GithubStatusReply> {
    if call.origin == Origin::ThisMachine {
        return Err(Error::apply_is_for_sync());
    }
    account::sign_in_with(&gh(&call).await, &request.token).await?;
    flow.forget_failure();
    Ok(report(&call, flow).await)
}
