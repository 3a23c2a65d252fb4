//! Combines what the agent's machine and the files' machine know about one task.

use rove_proto::pb::{Attempt, CollectRequest};

use crate::features::prelude::*;

/// Fills in each attempt's changes from the machine that has its files. Where that fails they are null, and
/// the task is returned with the cause.
pub(crate) async fn measure(call: &Call, attempts: &mut [Attempt], conflicts: bool) -> Vec<(String, Error)> {
    let reads: Vec<_> = attempts.iter_mut().map(|attempt| measure_one(call, attempt, conflicts)).collect();
    join_all(reads).await.into_iter().flatten().collect()
}

async fn measure_one(call: &Call, attempt: &mut Attempt, conflicts: bool) -> Option<(String, Error)> {
    let holder = call.fleet.holder(&attempt.task_id).await.ok()??;
    let at = holder.files_elsewhere(&attempt.task_id)?;
    let look = CollectRequest { task_ids: vec![at.task.clone()], conflicts, ..Default::default() };
    (attempt.changes, attempt.workspace_on) = (None, Some(at.alias.clone()));
    match async { call.ask(&*call.fleet.machine_with(&at).await?, &look).await }.await {
        Ok(mut reply) => {
            let files = reply.tasks.pop()?;
            (attempt.branch, attempt.remote_path) = (files.branch, Some(files.worktree_path));
            (attempt.changes, attempt.base) = (files.changes, files.base);
            (attempt.conflicts, attempt.verdict) = (files.conflicts, files.verdict);
            attempt.landed = files.landed;
            attempt.pr_status = attempt.pr_status.take().or(files.pr_status);
            None
        }
        Err(cause) => Some((attempt.task_id.clone(), cause)),
    }
}

/// A task's row of `collect`, if it is known that its branch has no commit.
pub(crate) async fn if_empty(call: &Call, task: &str) -> Option<Attempt> {
    let look = CollectRequest { task_ids: vec![task.to_owned()], ..Default::default() };
    let mut attempts = call.ask(call.fleet.local(), &look).await.ok()?.tasks;
    measure(call, &mut attempts, false).await;
    attempts.pop().filter(|attempt| attempt.base.as_ref().is_some_and(|base| base.ahead == Some(0)))
}

/// The machine of a task's agent, if its files are on another.
pub(crate) async fn distant_agent(call: &Call, task: &str) -> Result<Option<Arc<Link>>> {
    Ok(call.fleet.holder(task).await?.filter(|holder| holder.files_elsewhere(task).is_some()))
}

/// Attaches a pull request that the files' machine has opened to the record that `list` shows.
pub(crate) async fn note_pull(call: &Call, task: &str, published: &mut pb::PublishReply) {
    let (Some(pull), Ok(Some(agent))) = (&published.pr, distant_agent(call, task).await) else { return };
    let attach = pb::PrAttachRequest { url: pull.url.clone(), task_id: Some(task.to_owned()) };
    if let Err(cause) = agent.ask(&attach).await {
        published.warnings.push(format!("the pull request was not attached to the task: {cause}"));
    }
}
