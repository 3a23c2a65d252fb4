use super::backlog::change;
use crate::verbs::prelude::*;

pub(crate) async fn issue_delete(call: Arc<Call>, request: pb::IssueDeleteRequest) -> Result<pb::IssueReply> {
    change(&call, &request.repo, |repo| pb::IssueDeleteRequest { repo, ..request.clone() }).await
}
