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
    let is_unanswered = |it: &&mut pb::Deleted| {
        it.branch.is_none() && matches!(it.status(), pb::DeleteStatus::NotFound | pb::DeleteStatus::Removed)
    };
    for result in results.iter_mut().filter(is_unanswered) {
        let (task_id, step) = (Some(result.task_id.clone()), format!("again/{}", result.task_id));
        let again = pb::DeleteRequest { task_id, task_ids: Vec::new(), group: None, ..request.clone() };
        let links = machines_to_ask(call, &step).await?;
        let asks: Vec<_> = links.iter().map(|link| call.ask_as_step(link, &step, &again)).collect();
        let mut silence = None;
        for answer in join_all(asks).await {
            match answer.map(|answer| answer.scope) {
                Ok(Some(Scope::One(theirs))) if theirs.branch.is_some() => *result = theirs,
                Err(cause) if cause.code() == Code::MachineUnreachable => silence = Some(cause),
                _ => {}
            }
        }
        // The silent machine may have deleted the branch. A batch says so in the task's own row.
        let is_in_doubt = request.task_id.is_some() && result.status() == pb::DeleteStatus::NotFound;
        if let Some(cause) = silence.filter(|_| is_in_doubt && result.branch.is_none()) {
            return Err(rpc::outcome_unknown(cause, call.id()));
        }
    }
    Ok(())
}

/// Those that were online at the call's first try, so that a retry gets the same answer.
async fn machines_to_ask(call: &Call, step: &str) -> Result<Vec<Arc<Link>>> {
    let mut links = call.fleet.remotes().await?;
    if links.is_empty() {
        return Ok(links);
    }
    let online: Vec<_> = links.iter().filter(|link| link.is_online()).map(|link| link.alias.clone()).collect();
    let choice = Call::own(call.fleet, &pb::DeleteRequest::default()).await?.under(call.step_id(step));
    let chosen = choice.plan(async { Ok(online) }).await?;
    links.retain(|link| chosen.contains(&link.alias));
    Ok(links)
}
