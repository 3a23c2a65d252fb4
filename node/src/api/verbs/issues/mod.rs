pub(crate) mod issue_create;
pub(crate) mod issue_delete;
pub(crate) mod issue_list;
pub(crate) mod issue_update;

use crate::api::verbs::prelude::*;

/// Changes one issue. The reply is stored for retries, so it leaves the backlog for the hub to add.
async fn change(
    call: &Call,
    repo: &str,
    operations: Vec<&str>,
    change: impl FnOnce(&mut Tx<'_>, &str) -> Result<pb::Issue> + Clone + Send + 'static,
) -> Result<pb::IssueReply> {
    let core = call.core;
    let repo = root(call, repo).await?;
    let (request, changed) = (call.request.clone(), repo.clone());
    let write = move |tx: &mut Tx<'_>| {
        let issue = Some(change(tx, &changed)?);
        tx.answer(&request, pb::IssueReply { issue, backlog: None })
    };
    let reply = core.store.write(write).await?;
    for (op, issue) in operations.into_iter().flat_map(|op| Some(op).zip(reply.issue.as_ref())) {
        let issue = json!({"id": issue.id, "title": issue.title, "status": issue.status().name()});
        core.store.announce("issue.changed", None, json!({"op": op, "repo": repo, "issue": issue}));
    }
    Ok(reply)
}

async fn root(call: &Call, repo: &str) -> Result<String> {
    Ok(call.project(repo).await?.root.to_string_lossy().into_owned())
}
