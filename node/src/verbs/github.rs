//! The `github-` verbs, which share a file because each is a few lines.

use rove_proto::pb::{self, GithubLoginReply, GithubStatusReply};
use rove_proto::{Code, Error, Result};
use rove_runtime::{Settings, settings};

use super::Call;
use crate::forge::{Audience, Gh, account, status};
use crate::server::Origin;

pub(super) async fn status(call: Call, _: pb::GithubStatusRequest) -> Result<GithubStatusReply> {
    Ok(report(&call).await)
}

pub(super) async fn login(call: Call, request: pb::GithubLoginRequest) -> Result<GithubLoginReply> {
    let flow = &call.node.device_flow;
    if request.cancel {
        return Ok(GithubLoginReply { started: None, cancelled: Some(flow.cancel().await) });
    }
    // Another machine must not be able to choose the account of this one's whole fleet.
    let audience = match call.origin {
        Origin::ThisMachine => Audience::SignedOutMachines,
        Origin::AnotherMachine => Audience::ThisMachine,
    };
    Ok(GithubLoginReply { started: Some(flow.start(gh(&call).await, audience).await?), cancelled: None })
}

pub(super) async fn logout(call: Call, _: pb::GithubLogoutRequest) -> Result<GithubStatusReply> {
    account::sign_out(&gh(&call).await).await?;
    call.node.device_flow.forget_failure();
    Ok(report(&call).await)
}

pub(super) async fn sync(call: Call, _: pb::GithubSyncRequest) -> Result<GithubStatusReply> {
    Err(match call.origin {
        Origin::ThisMachine => Error::new(Code::Unsupported, "github-sync is a hub's verb, not a node's"),
        Origin::AnotherMachine => {
            Error::new(Code::GithubSyncForwarded, "a machine does not hand its account out at another's request")
                .hint("Run github-sync on the machine that has the account.")
        }
    })
}

pub(super) async fn apply(call: Call, request: pb::GithubApplyRequest) -> Result<GithubStatusReply> {
    if call.origin == Origin::ThisMachine {
        return Err(Error::apply_is_for_sync());
    }
    account::sign_in_with(&gh(&call).await, &request.token).await?;
    call.node.device_flow.forget_failure();
    Ok(report(&call).await)
}

async fn gh(call: &Call) -> Gh {
    Gh::for_account(call.environment().await)
}

async fn report(call: &Call) -> GithubStatusReply {
    let ssh_config = Settings::read(&call.node.home).await.and_then(|settings| settings.get(settings::SSH_CONFIG_FILE));
    // Before the probes, so that a sign-in that ends meanwhile cannot show as neither a flow nor an account.
    let login = call.node.device_flow.status();
    let probed = status::probe(&gh(call).await, &call.git().await, ssh_config).await;
    GithubStatusReply { login, ..probed }
}
