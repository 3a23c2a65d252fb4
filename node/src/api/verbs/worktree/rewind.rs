use rove_git::worktree::checkpoint;

use crate::api::verbs::prelude::*;
use crate::tasks::checkpoints;
use crate::tasks::session::rest::{self, RestCheck};

pub(crate) async fn rewind(call: Call, request: pb::RewindRequest) -> Result<pb::RewindReply> {
    let core = call.core;
    let git = call.git().await;
    let earlier = core.store.retry_note(&call.request.id).await?;
    if earlier.is_some() {
        core.wait_for_old_git().await;
    }
    let (owner, _lock) = tasks::lock(core, checkpoints::owner_of(core, &request.task_id)?.id.as_str()).await?;
    let history = checkpoints::open(core, &git, &request.task_id).await?;
    let checkouts = history.checkouts()?;
    if !request.force {
        let at_rest = rest::require(core, &tree::tasks_in_folder(core, &owner), RestCheck::default()).await;
        at_rest.map_err(|busy| busy.hint("Interrupt it first, or pass --force."))?;
    }
    let first_undo = match earlier {
        Some(RetryNote::Rewind { undo }) => Some(undo),
        _ => None,
    };
    let note = |undo| {
        let own = call.request.clone();
        let id = owner.id.clone();
        let undo = first_undo.unwrap_or(undo);
        core.store.write(move |tx| {
            tx.note_for_retry(&own, &RetryNote::Rewind { undo })?;
            tx.update_task(&id, |task| task.workspace.rewinds += 1).map(drop)
        })
    };
    let rewound = worktree::rewind(&git, &checkouts, &owner.id, request.to.unsigned_abs(), note).await;
    let rewound = rewound.map_err(|error| match error.task(&request.task_id) {
        error if error.code() == Code::CheckpointNotFound => {
            error.next(["api", "checkpoint-list", "--task-id", &request.task_id])
        }
        error => error,
    })?;
    let mut undo = rewound.undo;
    // After a crash, this try has saved only half-rewound files, so the first try's checkpoint is the one to undo to.
    if let Some(n) = first_undo {
        let repo = owner.checkout().holder(&Repo::open(&git, &owner.checkout().repo).await?).await?;
        undo = checkpoint::list(&repo, &owner.id).await?.into_iter().find(|it| it.n == n).unwrap_or(undo);
    }
    Ok(pb::RewindReply {
        task_id: request.task_id,
        workspace_task_id: owner.id.to_string(),
        target: Some(rewound.target),
        undo: Some(undo),
        warnings: rewound.warnings,
        uncaptured: rewound.uncaptured,
        salvaged: rewound.salvaged,
    })
}
