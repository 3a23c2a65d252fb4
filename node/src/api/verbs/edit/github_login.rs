use rove_git::github::Recipients;

use crate::api::verbs::github::gh;
use crate::api::verbs::prelude::*;

pub(crate) async fn github_login(
    call: Call,
    request: pb::GithubLoginRequest,
    device_flow: &'static DeviceFlow,
) -> Result<pb::GithubLoginReply> {
    if request.cancel {
        return Ok(pb::GithubLoginReply { started: None, cancelled: Some(device_flow.cancel().await) });
    }
    // Another machine must not be able to choose the account of this one's whole fleet.
    let recipients = match call.origin {
        Origin::ThisMachine => Recipients::SignedOutMachines,
        Origin::AnotherMachine => Recipients::ThisMachine,
    };
    Ok(pb::GithubLoginReply { started: Some(device_flow.start(gh(&call).await, recipients).await?), cancelled: None })
}
