use super::change;
use crate::api::verbs::prelude::*;

pub(crate) async fn issue_update(call: Call, request: pb::IssueUpdateRequest) -> Result<pb::IssueReply> {
    let pb::IssueUpdateRequest { repo, id, title, body, task, status, task_is_elsewhere } = request;
    let title = title.map(|title| one_line_title("issue-update", &title)).transpose()?;
    let operations = [("update", title.is_some() || body.is_some() || task.is_some()), ("setStatus", status.is_some())];
    let operations: Vec<_> = operations.into_iter().filter_map(|(name, is_asked)| is_asked.then_some(name)).collect();
    if operations.is_empty() {
        let message = "issue-update needs --title, --body, --task or --status";
        return Err(Error::usage(Code::MissingFlag, "issue-update", message));
    }
    let update = move |tx: &mut Tx<'_>, repo: &str| {
        let old = tx.issue(repo, id.unsigned_abs())?;
        let task_id = match task {
            None => old.task_id,
            Some(task) if task == "none" => None,
            Some(task) if task_is_elsewhere => Some(task),
            Some(task) => Some(tx.task(&task.into())?.id.to_string()),
        };
        let title = title.unwrap_or(old.title);
        let body = body.unwrap_or(old.body);
        let issue = pb::Issue { title, body, task_id, status: status.unwrap_or(old.status), ..old };
        tx.put_issue(repo, &issue).map(|()| issue)
    };
    change(&call, &repo, operations, update).await
}
