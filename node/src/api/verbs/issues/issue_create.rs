use rove_proto::pb::{self, Issue, IssueReply, IssueStatus};
use rove_proto::{Result, blocking};

use super::change;
use crate::api::verbs::Call;
use crate::store::Tx;

pub(crate) async fn issue_create(call: Call, request: pb::IssueCreateRequest) -> Result<IssueReply> {
    let (title, body) = (one_line_title("issue-create", &request.title)?, request.body.unwrap_or_default());
    let created = blocking(|| Ok(jiff::ZonedDateTime::now().date().to_string())).await?;
    let create = move |tx: &mut Tx<'_>, repo: &str| {
        let id = tx.next_issue_id(repo)?;
        let issue = Issue { id, title, status: IssueStatus::Open.into(), created, body, task_id: None };
        tx.put_issue(repo, &issue).map(|()| issue)
    };
    change(&call, &request.repo, vec!["create"], create).await
}
