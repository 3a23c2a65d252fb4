use crate::verbs::prelude::*;

/// Refuses even with `--machine`, since that token would have been on a command line.
pub(crate) async fn github_apply(_: Arc<Call>, _: pb::GithubApplyRequest) -> Result<pb::GithubStatusReply> {
    Err(Error::apply_is_for_sync())
}
