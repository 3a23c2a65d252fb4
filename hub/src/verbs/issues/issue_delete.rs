use rove_proto::pb::{IssueDeleteRequest, IssueReply};

use super::backlog::change;
use crate::verbs::prelude::*;

pub(crate) async fn issue_delete(call: Arc<Call>, request: IssueDeleteRequest) -> Result<IssueReply> {
    change(&call, &request.repo, |repo| IssueDeleteRequest { repo, ..request.clone() }).await
}
