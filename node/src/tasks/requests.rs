//! Makes each change happen once: across retries, callers that leave, and crashes.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use prost::Message;
use rove_git::repo;
use rove_git::worktree::Reservation;
use rove_proto::ids::TaskId;
use rove_proto::{Error, Result, pb};
use rove_runtime::{fail_point, locks};
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;
use tokio::task::unconstrained;

use crate::Node;
use crate::model::{TabKey, WorkspaceState};
use crate::store::{Request, refusable};
use crate::tasks::create::{self, Run};
use crate::tasks::{deletion, landing, syncing, workspace};

/// Each `land` that is being recovered holds this for reading.
static UNFINISHED_MERGES: RwLock<()> = RwLock::const_new(());

/// Work of several steps, written down before the first.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub(crate) enum Operation {
    Add(create::Plan),
    Land(Box<landing::Landing>),
    Sync(syncing::Syncing),
    /// A prompt is about to go to this run of an engine.
    Send {
        generation: String,
    },
    /// This tab has been chosen for a new terminal.
    Open {
        tab: TabKey,
    },
    /// A task's worktrees have passed their checks, and are about to go.
    Remove,
    /// Files are about to be put back, and this checkpoint has them as they were.
    Rewind {
        undo: u32,
    },
}

/// Runs `work`, unless this request has been answered before. A duplicate in flight waits for the first.
pub(crate) async fn once(
    node: &'static Node,
    request: Request,
    work: impl Future<Output = Result<Bytes>> + Send + 'static,
) -> Result<Bytes> {
    // A task of its own, which goes on when the caller hangs up.
    let detached = rove_runtime::background::detach(refusable(async move {
        let _lock = node.request_locks.lock(&request.id).await;
        match node.store.outcome(&request).await? {
            Some(outcome) => outcome,
            None => {
                let outcome = work.await;
                fail_point!("request.done");
                let outcome = settle(node, request, outcome).await;
                fail_point!("request.settled");
                outcome
            }
        }
    }));
    detached.await.map_err(Error::internal)?
}

/// A refusal of a retry must not read as "nothing happened" if a crash cut the first try short.
pub(crate) async fn doubt(node: &Node, request: &Request) -> Result<impl FnOnce(Error) -> Error + use<>> {
    let was_begun = node.store.journalled::<Operation>(&request.id).await?.is_some();
    Ok(move |error: Error| if was_begun { error.in_doubt() } else { error })
}

async fn settle(node: &Node, request: Request, outcome: Result<Bytes>) -> Result<Bytes> {
    let (id, stored) = (request.id.clone(), outcome.clone());
    if let Err(cause) = node.store.write(move |tx| tx.settle(&request, &stored)).await {
        // The work is done, and saying otherwise would have the caller do it again.
        tracing::error!(request = %id, "cannot record the outcome: {cause}");
    }
    outcome
}

/// Starts finishing what the last node left undone. On return, any call for what that holds waits for it: a retry,
/// a change to one of its tasks, and an `add` that would take one of its names.
pub(crate) async fn recover(node: &'static Node) -> Result<()> {
    // A full disk must not keep the node from starting.
    tokio::spawn(node.store.write(|tx| tx.drop_unretried()));
    for (request, operation) in node.store.unfinished::<Operation>().await? {
        let lock = node.request_locks.lock(&request.id).await;
        match operation {
            Operation::Add(plan) => {
                let ids: Vec<_> = plan.attempts.iter().map(|attempt| attempt.task.clone()).collect();
                let names = reserved_names(node, &ids);
                start(node, ids, async move {
                    let _held = (lock, names);
                    let added = create::carry_out(node, &request, plan, Run::Recovery).await;
                    conclude(node, request, added).await;
                });
            }
            Operation::Land(plan) => {
                let merges = UNFINISHED_MERGES.read().await;
                start(node, vec![plan.task.clone()], async move {
                    let _held = (lock, merges);
                    let landed = landing::recover(node, &request, *plan).await;
                    let reply = |landed| pb::LandReply { outcome: Some(pb::land_reply::Outcome::Landed(landed)) };
                    conclude(node, request, landed.map(reply)).await;
                });
            }
            Operation::Sync(plan) => {
                start(node, vec![plan.task.clone()], async move {
                    let _held = lock;
                    syncing::recover(node, &request, plan).await;
                });
            }
            // Left for a retry to read. Pasting now could double a prompt that its sender has since sent anew.
            Operation::Send { .. } | Operation::Open { .. } | Operation::Remove | Operation::Rewind { .. } => {}
        }
    }
    for task in node.store.tasks().into_iter().filter(|task| task.workspace.removing.is_some()) {
        start(node, vec![task.id.clone()], async move {
            if let Err(cause) = workspace::recover_removal(node, &task.id).await {
                tracing::warn!(task = %task.id, "cannot finish removing its worktree: {cause}");
            }
        });
    }
    for task in node.store.tasks().into_iter().filter(|task| task.is_being_deleted()) {
        start(node, vec![task.id.clone()], async move {
            // A failure is recorded on the task.
            let _ = deletion::finish(node, &node.git(&[]).await, &task.id).await;
        });
    }
    Ok(())
}

/// Returns once no checkout holds a merge that the last node left half made.
pub(crate) async fn until_merges_are_recovered() {
    drop(UNFINISHED_MERGES.write().await);
}

fn reserved_names(node: &Node, ids: &[TaskId]) -> Vec<Reservation> {
    let mut names = Vec::new();
    for task in ids.iter().filter_map(|id| node.store.task(id.as_str()).ok()) {
        for part in task.parts() {
            if let WorkspaceState::Cutting { new_branch } = part.state {
                names.push(Reservation::renew(part.checkout.clone(), new_branch));
            }
        }
    }
    names
}

/// Runs `work` in the background, once the last node's git processes have ended. It is in line for the locks of
/// `tasks` by the time that this returns.
fn start(node: &'static Node, tasks: Vec<TaskId>, work: impl Future<Output = ()> + Send + 'static) {
    let get_in_line = |id| {
        let mut guard = Box::pin(maybe_done(unconstrained(async move { node.task_locks.lock(&id).await })));
        guard.as_mut().now_or_never();
        guard
    };
    let waiting: Vec<_> = tasks.into_iter().map(get_in_line).collect();
    tokio::spawn(async move {
        let mut guards = Vec::new();
        for mut guard in waiting {
            guard.as_mut().await;
            guards.extend(guard.as_mut().take_output());
        }
        repo::wait_for_orphans(&node.git_fence()).await;
        locks::holding(guards, work).await;
    });
}

async fn conclude(node: &Node, request: Request, outcome: Result<impl Message>) {
    tracing::info!(request = %request.id, error = outcome.as_ref().err().map(|error| &error.message), "recovered");
    let _ = settle(node, request, outcome.map(|reply| reply.encode_to_vec().into())).await;
}
