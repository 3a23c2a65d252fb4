use crate::verbs::prelude::*;

/// A node stores its replies for a week, so the whole backlog is read apart from the change.
pub(super) async fn change<R: table::Call<Reply = pb::IssueReply>>(
    call: &Call,
    repo: &str,
    request: impl Fn(String) -> R,
) -> Result<pb::IssueReply> {
    let (link, repo) = plan_by_repo(call, Some(repo)).await?;
    let repo = repo.unwrap_or_default();
    let reply = call.ask(&link, &request(repo.clone())).await?;
    let backlog = call.ask(&link, &pb::IssueListRequest { repo, ..Default::default() }).await.ok();
    Ok(pb::IssueReply { backlog, ..reply })
}
