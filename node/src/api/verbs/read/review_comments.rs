use rove_git::github::{ApiError, Remotes, lookup, reviews};

use crate::api::verbs::prelude::*;
use crate::features::pull_requests;

pub(crate) async fn review_comments(call: Call, request: pb::ReviewCommentsRequest) -> Result<pb::ReviewCommentsReply> {
    let mut task = Task::clone(&*tasks::find(call.core, &request.task_id)?);
    // A task for the user's own folder has no stored branch.
    if task.checkout().branch.is_empty()
        && let Ok(repo) = Repo::open(&call.git().await, &task.checkout().path).await
    {
        task.checkout_mut().branch = repo.head().await?.branch.unwrap_or_default();
    }
    let pr_number = task.supervision.pulls.of_parts.get(&0).map(|pull| pull.number);
    let mut reply = pb::ReviewCommentsReply { task_id: request.task_id, pr_number, ..Default::default() };
    if let Err(refusal) = fill(&call, &task, &mut reply).await {
        reply.unavailable = Some(pb::Unavailable { reason: refusal.name().to_owned(), detail: refusal.to_string() });
    }
    Ok(reply)
}

/// Looks the pull request up again, since it may have been opened a moment ago.
async fn fill(call: &Call, task: &Task, reply: &mut pb::ReviewCommentsReply) -> Result<(), ApiError> {
    let part = task.parts()[0];
    let gh = Gh::in_repo(call.environment().await, "/".as_ref());
    let mut remotes = None;
    if !part.checkout.branch.is_empty() {
        let unreadable = || ApiError::Failed(format!("cannot read the remotes of {}", part.checkout.repo.display()));
        remotes = Some(Remotes::of(&part.checkout.repo).await.ok_or_else(unreadable)?);
    }
    if let Some((remotes, place)) = remotes.and_then(|remotes| remotes.base().map(|place| (remotes, place)))
        && let Some(pull) =
            lookup::statuses(&gh, &place, &[pull_requests::of_branch(task, part, &remotes)]).await?.pop().flatten()
    {
        reply.pr_number = Some(pull.number);
        let (threads, total) = reviews::unresolved(&gh, &place, pull.number).await?;
        (reply.threads, reply.total_unresolved) = (threads, Some(total));
    } else {
        (reply.pr_number, reply.total_unresolved) = (None, Some(0));
    }
    Ok(())
}
