use rove_proto::pull_url::PullRef;

use crate::verbs::prelude::*;

pub(crate) async fn pr_attach(call: Arc<Call>, request: pb::PrAttachRequest) -> Result<pb::PrAttachReply> {
    let decide = async {
        let task_id = request.task_id.or_else(|| call.own_task().map(str::to_owned));
        let link = machine_of(&call, task_id.as_deref()).await?;
        let url = match PullRef::parse(&request.url)? {
            PullRef::Url(url) => url.to_string(),
            // A number is one of the repository that the caller is in, which another machine cannot see.
            PullRef::Number(number) if !link.is_local() => look_up_here(&call, number).await?,
            PullRef::Number(_) => request.url,
        };
        Ok((link.alias.clone(), task_id, url))
    };
    let (alias, task_id, url): (String, Option<String>, String) = call.plan(decide).await?;
    call.ask(&*call.fleet.machine(&alias).await?, &pb::PrAttachRequest { url, task_id }).await
}

async fn look_up_here(call: &Call, number: u32) -> Result<String> {
    let request = pb::FindPullRequest { number, caller: Some(call.caller.clone()) };
    Ok(call.fleet.local().rpc(request, async |to, it| to.github().find_pull(it).await).await?.url)
}
