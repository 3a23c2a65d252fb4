use super::change;
use crate::api::verbs::prelude::*;

pub(crate) async fn issue_create(call: Call, request: pb::IssueCreateRequest) -> Result<pb::IssueReply> {
    let title = one_line_title("issue-create", &request.title)?;
    let body = request.body.unwrap_or_default();
    let created = blocking(|| Ok(jiff::ZonedDateTime::now().date().to_string())).await?;
    let create = move |tx: &mut Tx<'_>, repo: &str| {
        let id = tx.next_issue_id(repo)?;
        let issue = pb::Issue { id, title, status: pb::IssueStatus::Open.into(), created, body, task_id: None };
        tx.put_issue(repo, &issue).map(|()| issue)
    };
    change(&call, &request.repo, vec!["create"], create).await
}
