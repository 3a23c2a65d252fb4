use crate::features::github_account;
use crate::verbs::prelude::*;

pub(crate) async fn github_sync(call: Arc<Call>, request: pb::GithubSyncRequest) -> Result<pb::GithubStatusReply> {
    let source = named_machine(&call).await?;
    if !source.is_local() {
        // That node refuses the call itself.
        return call.ask(&source, &request).await;
    }
    let alias: String = call.plan(async { Ok(request.to) }).await?;
    let target = call.fleet.machine(&alias).await?;
    if target.is_local() {
        return Err(Error::usage(Code::BadFlag, "github-sync", "--to takes the alias of another machine"));
    }
    let setup = source.rpc(call.caller.clone(), async |to, it| to.github().locate_gh(it).await).await?;
    call.ask(&target, &github_account::read_token(&setup).await?).await
}
