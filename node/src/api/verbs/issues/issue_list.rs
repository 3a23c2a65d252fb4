use super::root;
use crate::api::verbs::prelude::*;

pub(crate) async fn issue_list(call: Call, request: pb::IssueListRequest) -> Result<pb::Backlog> {
    let mut backlog = call.core.store.backlog(root(&call, &request.repo).await?).await?;
    let wanted = request.search().to_lowercase();
    backlog.issues.retain(|issue| {
        (request.status.is_empty() || request.status.contains(&issue.status))
            && (wanted.is_empty() || [&issue.title, &issue.body].iter().any(|it| it.to_lowercase().contains(&wanted)))
    });
    Ok(pb::Backlog { machine: call.machine, ..backlog })
}
