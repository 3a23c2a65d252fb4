use super::backlog::change;
use crate::verbs::prelude::*;

pub(crate) async fn issue_create(call: Arc<Call>, request: pb::IssueCreateRequest) -> Result<pb::IssueReply> {
    change(&call, &request.repo, |repo| pb::IssueCreateRequest { repo, ..request.clone() }).await
}
