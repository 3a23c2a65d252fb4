use super::change;
use crate::api::verbs::prelude::*;

pub(crate) async fn issue_delete(call: Call, request: pb::IssueDeleteRequest) -> Result<pb::IssueReply> {
    let id = request.id.unsigned_abs();
    let delete =
        move |tx: &mut Tx<'_>, repo: &str| tx.issue(repo, id).and_then(|old| tx.remove_issue(repo, id).map(|()| old));
    change(&call, &request.repo, vec!["delete"], delete).await
}
