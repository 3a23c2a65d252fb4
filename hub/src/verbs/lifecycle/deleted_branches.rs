//! Deletes the branch of a task that has itself been deleted, so that no mirror says where it was.

use rove_proto::pb::delete_reply::Scope;

use crate::verbs::prelude::*;

/// Asks the other machines about each task that `reply` has no branch for, and takes the answer of the one that had it.
pub(crate) async fn ask_for_branches(
    call: &Call,
    request: &pb::DeleteRequest,
    results: &mut [pb::Deleted],
) -> Result<()> {
    if !(request.delete_branch || request.delete_remote) || call.machine.is_some() {
        return Ok(());
    }
    let mut links = call.fleet.remotes().await?;
    links.retain(|link| link.is_online());
    let is_unanswered = |it: &&mut pb::Deleted| {
        it.branch.is_none() && matches!(it.status(), pb::DeleteStatus::NotFound | pb::DeleteStatus::Removed)
    };
    for result in results.iter_mut().filter(is_unanswered) {
        let (task_id, step) = (Some(result.task_id.clone()), format!("again/{}", result.task_id));
        let again = pb::DeleteRequest { task_id, task_ids: Vec::new(), group: None, ..request.clone() };
        let asks: Vec<_> = links.iter().map(|link| call.ask_as_step(link, &step, &again)).collect();
        for answer in join_all(asks).await.into_iter().flatten() {
            if let Some(Scope::One(theirs)) = answer.scope
                && theirs.branch.is_some()
            {
                *result = theirs;
            }
        }
    }
    Ok(())
}
