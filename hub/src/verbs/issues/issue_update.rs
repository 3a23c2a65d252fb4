use std::sync::Arc;

use rove_proto::pb::{IssueCreateRequest, IssueDeleteRequest, IssueListRequest, IssueReply, IssueUpdateRequest};
use rove_proto::{Result, table};

use crate::call::Call;

pub(crate) async fn create(call: Arc<Call>, request: IssueCreateRequest) -> Result<IssueReply> {
    change(&call, &request.repo, |repo| IssueCreateRequest { repo, ..request.clone() }).await
}

pub(crate) async fn update(call: Arc<Call>, request: IssueUpdateRequest) -> Result<IssueReply> {
    let holder = match request.task.as_deref() {
        None | Some("none") => None,
        Some(task) => call.hub.holder(task).await?.filter(|link| link.read_mirror(|mirror| mirror.has_task(task))),
    };
    let task_is_elsewhere = holder.is_some();
    change(&call, &request.repo, |repo| IssueUpdateRequest { repo, task_is_elsewhere, ..request.clone() }).await
}

pub(crate) async fn delete(call: Arc<Call>, request: IssueDeleteRequest) -> Result<IssueReply> {
    change(&call, &request.repo, |repo| IssueDeleteRequest { repo, ..request.clone() }).await
}

/// A node stores its replies for a week, so the whole backlog is read apart from the change.
async fn change<R: table::Call<Reply = IssueReply>>(
    call: &Call,
    repo: &str,
    request: impl Fn(String) -> R,
) -> Result<IssueReply> {
    let (link, repo) = call.place_in_repo(Some(repo)).await?;
    let repo = repo.unwrap_or_default();
    let reply = call.ask(&link, &request(repo.clone())).await?;
    Ok(IssueReply { backlog: call.ask(&link, &IssueListRequest { repo, ..Default::default() }).await.ok(), ..reply })
}
