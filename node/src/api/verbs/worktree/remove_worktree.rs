use rove_git::worktree::Removal;

use crate::api::verbs::prelude::*;
use crate::tasks::session::rest::{self, RestCheck};

const REST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn remove_worktree(call: Call, request: pb::RemoveWorktreeRequest) -> Result<pb::RemoveWorktreeReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let refuse = |code, message: String| Err(Error::new(code, message).task(&task.id));
    // If a crash cut the removal short, recovery has finished it before this retry gets the lock.
    let was_begun = call.core.store.retry_note(&call.request.id).await?.is_some();
    match (task.workspace.backend, &task.workspace.owner) {
        (_, Some(owner)) => return refuse(Code::NoWorktree, format!("the task works in the folder of {owner}")),
        (Backend::Worktree, _) if task.folder().is_some() || was_begun => {}
        (Backend::Worktree, _) => return refuse(Code::NoWorktree, "the task has no worktree".into()),
        _ => {
            let message = "the task stands for a folder of yours, which Rove never removes";
            return refuse(Code::BaseCheckout, message.into());
        }
    }
    workspace::refuse_if_held(&task, call.caller.cwd.as_deref()).await?;
    let git = call.git().await;
    let parts = task.parts();
    if !request.force {
        let caller = call.sender().map(|sender| sender.tab);
        let rest = RestCheck { caller: caller.as_ref(), timeout: REST_TIMEOUT, ..RestCheck::default() };
        let at_rest = rest::require(call.core, &tree::tasks_in_folder(call.core, &task), rest).await;
        at_rest.map_err(|busy| busy.hint("Wait for it, interrupt it, or pass --force."))?;
        workspace::check_removable(&git, &task, &parts, false).await?;
    }
    let own = call.request.clone();
    // A full disk must not stop the removal that would make room on it.
    let _ = call.core.store.write(move |tx| tx.note_for_retry(&own, &RetryNote::Remove)).await;
    let Removal { salvaged, residue, discarded } =
        workspace::remove(call.core, &git, &task, &parts, request.force).await?;
    let (worktree_path, branch) = (task.checkout().path.to_string_lossy().into_owned(), task.checkout().branch.clone());
    Ok(pb::RemoveWorktreeReply { worktree_path, branch, removed: true, residue, salvaged, discarded })
}
