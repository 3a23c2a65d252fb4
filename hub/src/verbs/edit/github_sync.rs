use std::sync::Arc;

use rove_proto::pb::{GithubApplyRequest, GithubStatusReply, GithubSyncRequest};
use rove_proto::{Code, Error, Result};

use crate::call::Call;
use crate::features::github_account;
use crate::fleet::connection::Connection;
use crate::fleet::resend;

pub(crate) async fn sync(call: Arc<Call>, request: GithubSyncRequest) -> Result<GithubStatusReply> {
    let source = call.named_machine().await?;
    if !source.is_local() {
        // The refusal is that node's to make.
        return call.ask(&source, &request).await;
    }
    let alias: String = call.plan(async { Ok(request.to) }).await?;
    let target = call.hub.machine(&alias).await?;
    if target.is_local() {
        return Err(Error::usage(Code::BadFlag, "github-sync", "--to takes the alias of another machine"));
    }
    let locate = |local: Arc<Connection>| {
        let caller = call.caller.clone();
        async move { local.forge().locate_gh(caller).await }
    };
    let setup = resend::read(&source, locate).await?.into_inner();
    call.ask(&target, &github_account::read_token(&setup).await?).await
}

/// Not even with `--machine`, since that token would have been on a command line.
pub(crate) async fn apply(_: Arc<Call>, _: GithubApplyRequest) -> Result<GithubStatusReply> {
    Err(Error::apply_is_for_sync())
}
