use rove_proto::{Code, Result, pb};

use super::Call;
use crate::git::Repo;
use crate::session::rest::{self, Rest};
use crate::task::{self, checkpoints, worktree};
use crate::workspace::{self, checkpoint};

pub(super) async fn list(call: Call, request: pb::CheckpointListRequest) -> Result<pb::CheckpointListReply> {
    let git = call.git().await;
    let history = checkpoints::open(call.node, &git, &request.task_id).await?;
    let checkout = history.owner.checkout();
    let repo = checkout.holder(&Repo::open(&git, &checkout.repo).await?).await?;
    Ok(pb::CheckpointListReply {
        task_id: request.task_id,
        workspace_task_id: history.owner.id.to_string(),
        checkpoints: checkpoint::list(&repo, &history.owner.id).await?,
    })
}

pub(super) async fn take(call: Call, request: pb::CheckpointRequest) -> Result<pb::CheckpointReply> {
    let git = call.git().await;
    let history = checkpoints::open(call.node, &git, &request.task_id).await?;
    let taken = checkpoint::Frozen::of(&git, &history.checkouts()?).await?.record(&history.owner.id, None).await?;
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
    let (owner, _lock) = task::lock(node, checkpoints::owner_of(node, &request.task_id)?.id.as_str()).await?;
    let history = checkpoints::open(node, &git, &request.task_id).await?;
    let checkouts = history.checkouts()?;
    if !request.force {
        let at_rest = rest::require(node, &worktree::inhabitants(node, &owner), Rest::default()).await;
        at_rest.map_err(|busy| busy.hint("Interrupt it first, or pass --force."))?;
    }
    let rewound = workspace::rewind(&git, &checkouts, &owner.id, request.to.unsigned_abs()).await;
    let rewound = rewound.map_err(|error| match error.task(&request.task_id) {
        error if error.code() == Code::CheckpointNotFound => {
            error.next(["api", "checkpoint-list", "--task-id", &request.task_id])
        }
        error => error,
    })?;
    Ok(pb::RewindReply {
        task_id: request.task_id,
        workspace_task_id: owner.id.to_string(),
        target: Some(rewound.target),
        undo: Some(rewound.undo),
        uncaptured: rewound.uncaptured,
        salvaged: rewound.salvaged,
    })
}
