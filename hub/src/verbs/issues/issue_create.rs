use rove_proto::pb::{IssueCreateRequest, IssueReply};

use super::backlog::change;
use crate::verbs::prelude::*;

pub(crate) async fn issue_create(call: Arc<Call>, request: IssueCreateRequest) -> Result<IssueReply> {
    change(&call, &request.repo, |repo| IssueCreateRequest { repo, ..request.clone() }).await
}
