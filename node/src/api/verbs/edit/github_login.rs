use rove_git::github::{DeviceFlow, Recipients};
use rove_proto::Result;
use rove_proto::pb::{self, GithubLoginReply};

use crate::api::server::Origin;
use crate::api::verbs::Call;
use crate::api::verbs::github::gh;

pub(crate) async fn github_login(
    call: Call,
    request: pb::GithubLoginRequest,
    device_flow: &'static DeviceFlow,
) -> Result<GithubLoginReply> {
    if request.cancel {
        return Ok(GithubLoginReply { started: None, cancelled: Some(device_flow.cancel().await) });
    }
    // Another machine must not be able to choose the account of this one's whole fleet.
    let recipients = match call.origin {
        Origin::ThisMachine => Recipients::SignedOutMachines,
        Origin::AnotherMachine => Recipients::ThisMachine,
    };
    Ok(GithubLoginReply { started: Some(device_flow.start(gh(&call).await, recipients).await?), cancelled: None })
}
