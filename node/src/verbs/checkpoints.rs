use rove_proto::{Code, Result, pb};

use super::Call;
use crate::git::Repo;
use crate::journal::Operation;
use crate::session::rest::{self, Rest};
use crate::task::{self, checkpoints, worktree};
use crate::workspace::{self, checkpoint};

pub(super) async fn list(call: Call, request: pb::CheckpointListRequest) -> Result<pb::CheckpointListReply> {
    let git = call.git().await;
    let history = checkpoints::open(call.node, &git, &request.task_id).await?;
    let checkout = history.owner.checkout();
    let repo = checkout.holder(&Repo::open(&git, &checkout.repo).await?).await?;
    let failure = history.owner.workspace.checkpoint_failure.as_ref();
    Ok(pb::CheckpointListReply {
        task_id: request.task_id,
        workspace_task_id: history.owner.id.to_string(),
        checkpoints: checkpoint::list(&repo, &history.owner.id).await?,
        warnings: Vec::from_iter(failure.map(|cause| format!("the last turn got no checkpoint: {cause}"))),
    })
}

pub(super) async fn take(call: Call, request: pb::CheckpointRequest) -> Result<pb::CheckpointReply> {
    let git = call.git().await;
    let frozen = checkpoints::copy_now(call.node, &git, &request.task_id).await?;
    let history = checkpoints::open(call.node, &git, &request.task_id).await?;
    let taken = frozen.record(&history.owner.id, None).await?;
    Ok(pb::CheckpointReply {
        task_id: request.task_id,
        workspace_task_id: history.owner.id.to_string(),
        created: taken.created,
        checkpoint: Some(taken.checkpoint),
        uncaptured: taken.uncaptured,
    })
}

pub(super) async fn rewind(call: Call, request: pb::RewindRequest) -> Result<pb::RewindReply> {
    let (node, git) = (call.node, call.git().await);
    let earlier = node.store.journalled::<Operation>(&call.request.id).await?;
    if earlier.is_some() {
        crate::git::wait_for_orphans(&node.git_fence()).await;
    }
    let (owner, _lock) = task::lock(node, checkpoints::owner_of(node, &request.task_id)?.id.as_str()).await?;
    let history = checkpoints::open(node, &git, &request.task_id).await?;
    let checkouts = history.checkouts()?;
    if !request.force {
        let at_rest = rest::require(node, &worktree::inhabitants(node, &owner), Rest::default()).await;
        at_rest.map_err(|busy| busy.hint("Interrupt it first, or pass --force."))?;
    }
    let first_undo = match earlier {
        Some(Operation::Rewind { undo }) => Some(undo),
        _ => None,
    };
    let note = |undo| {
        let (own, id, undo) = (call.request.clone(), owner.id.clone(), first_undo.unwrap_or(undo));
        node.store.write(move |tx| {
            tx.journal(&own, &Operation::Rewind { undo })?;
            tx.update_task(&id, |task| task.workspace.rewinds += 1).map(drop)
        })
    };
    let rewound = workspace::rewind(&git, &checkouts, &owner.id, request.to.unsigned_abs(), note).await;
    let rewound = rewound.map_err(|error| match error.task(&request.task_id) {
        error if error.code() == Code::CheckpointNotFound => {
            error.next(["api", "checkpoint-list", "--task-id", &request.task_id])
        }
        error => error,
    })?;
    let mut undo = rewound.undo;
    // What this try has saved is the half-rewound files of the one that a crash cut short.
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
