use rove_proto::pb::{Issue, IssueReply};
use rove_proto::table::Named;
use rove_proto::{Code, Error, Result};
use serde_json::json;

use crate::api::verbs::Call;
use crate::store::Tx;
use crate::tasks::title;

/// The reply is stored for retries, so the hub adds the whole backlog to it.
pub(crate) async fn change(
    call: &Call,
    repo: &str,
    operations: Vec<&str>,
    change: impl FnOnce(&mut Tx<'_>, &str) -> Result<Issue> + Clone + Send + 'static,
) -> Result<IssueReply> {
    let (core, repo) = (call.core, root(call, repo).await?);
    let (request, changed) = (call.request.clone(), repo.clone());
    let write = move |tx: &mut Tx<'_>| {
        let issue = Some(change(tx, &changed)?);
        tx.answer(&request, IssueReply { issue, backlog: None })
    };
    let reply = core.store.write(write).await?;
    for (op, issue) in operations.into_iter().flat_map(|op| Some(op).zip(reply.issue.as_ref())) {
        let issue = json!({"id": issue.id, "title": issue.title, "status": issue.status().name()});
        core.store.announce("issue.changed", None, json!({"op": op, "repo": repo, "issue": issue}));
    }
    Ok(reply)
}

pub(crate) async fn root(call: &Call, repo: &str) -> Result<String> {
    Ok(call.project(repo).await?.root.to_string_lossy().into_owned())
}

pub(crate) fn one_line(verb: &str, title: &str) -> Result<String> {
    title::flatten(title).ok_or_else(|| Error::usage(Code::BadFlag, verb, "--title is blank"))
}
