use crate::api::verbs::github::report;
use crate::api::verbs::prelude::*;

pub(crate) async fn github_status(
    call: Call,
    _: pb::GithubStatusRequest,
    flow: &DeviceFlow,
) -> Result<pb::GithubStatusReply> {
    Ok(report(&call, flow).await)
}
