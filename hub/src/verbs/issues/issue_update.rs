use super::backlog::change;
use crate::verbs::prelude::*;

pub(crate) async fn issue_update(call: Arc<Call>, request: pb::IssueUpdateRequest) -> Result<pb::IssueReply> {
    let holder = match request.task.as_deref() {
        None | Some("none") => None,
        Some(task) => call.fleet.holder(task).await?.filter(|link| link.read_mirror(|mirror| mirror.has_task(task))),
    };
    let task_is_elsewhere = holder.is_some();
    change(&call, &request.repo, |repo| pb::IssueUpdateRequest { repo, task_is_elsewhere, ..request.clone() }).await
}
