use rove_proto::Result;
use rove_proto::pb::{self, GithubStatusReply};

use crate::api::verbs::Call;
use crate::api::verbs::github::report;

pub(crate) async fn status(call: Call, _: pb::GithubStatusRequest) -> Result<GithubStatusReply> {
    Ok(report(&call).await)
}
