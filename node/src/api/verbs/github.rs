//! Helpers that the `github-` verbs share.

use rove_git::github::status;

use crate::api::verbs::prelude::*;

pub(crate) async fn gh(call: &Call) -> Gh {
    Gh::for_account(call.environment().await)
}

pub(crate) async fn report(call: &Call, device_flow: &DeviceFlow) -> pb::GithubStatusReply {
    let ssh_config = Settings::read(&call.core.home).await.and_then(|settings| settings.get(settings::SSH_CONFIG_FILE));
    // Read before the probes, so that a sign-in that ends meanwhile shows as either in progress or done.
    let login = device_flow.status();
    let probed = status::probe(&gh(call).await, &call.git().await, ssh_config).await;
    pb::GithubStatusReply { login, ..probed }
}
