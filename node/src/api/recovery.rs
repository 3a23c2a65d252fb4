//! Resumes the operations that the previous node left open. Moves are left out, since a hub drives their steps.

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use prost::Message;
use rove_git::worktree::Reservation;
use rove_runtime::locks;
use rove_runtime::operations::Recovery;
use rove_runtime::prelude::*;
use tokio::task::unconstrained;

use crate::features::Features;
use crate::features::delegation::Delegations;
use crate::model::WorkspaceState;
use crate::store::{OpenCheckpoint, OpenDelegation, OpenDeletion, OpenRemoval, OpenRun, Request, Requested};
use crate::tasks::create::{self, AddMode};
use crate::tasks::landing::{self, Landing};
use crate::tasks::syncing::{self, SyncPlan};
use crate::tasks::{Core, checkpoints, deletion, requests, workspace};

/// Once this returns, calls wait for the open operations that they touch: a retry, a change to an operation's
/// task, or an `add` that would take one of its names.
pub(super) async fn start(core: &'static Core, features: &'static Features) -> Result<()> {
    let Features { delegations, landing_queues, routines, .. } = features;
    // A full disk must not keep the node from starting.
    tokio::spawn(core.store.write(|tx| tx.drop_old_retry_notes()));
    let recovery = Recovery::default()
        .on(move |add| claim_add(core, delegations, add))
        .on(move |land| claim_land(core, land))
        .on(move |advance| landing_queues.claim(advance))
        .on(move |sync| claim_sync(core, sync))
        .on(move |removal| claim_removal(core, removal))
        .on(move |deletion| claim_deletion(core, deletion))
        .on(move |checkpoint| claim_checkpoint(core, checkpoint))
        .on(move |OpenDelegation { task }| delegations.claim(task))
        .on(move |OpenRun { run }| std::future::ready(routines.recover(run)));
    core.store.recover(recovery).await
}

async fn claim_add(
    core: &'static Core,
    delegations: &'static Delegations,
    Requested { request, plan }: Requested<create::AddPlan>,
) -> impl Future<Output = ()> {
    let ids: Vec<_> = plan.attempts.iter().map(|attempt| attempt.task.clone()).collect();
    let held = (core.locks.requests.lock(&request.id).await, reserved_names(core, &ids));
    with_locks(core, ids, async move {
        let _held = held;
        let added = async {
            let reply = create::carry_out(core, &request, &plan, AddMode::Recovery).await?;
            delegations.begin_planned(&plan).await.map(|()| reply)
        };
        store_reply(core, request.clone(), added.await).await;
    })
}

async fn claim_land(core: &'static Core, Requested { request, plan }: Requested<Landing>) -> impl Future<Output = ()> {
    let held = (core.locks.requests.lock(&request.id).await, core.locks.unfinished_merges.read().await);
    with_locks(core, vec![plan.task.clone()], async move {
        let _held = held;
        let landed = landing::recover(core, &request, plan).await;
        let reply = |landed| pb::LandReply { outcome: Some(pb::land_reply::Outcome::Landed(landed)) };
        store_reply(core, request, landed.map(reply)).await;
    })
}

async fn claim_sync(core: &'static Core, Requested { request, plan }: Requested<SyncPlan>) -> impl Future<Output = ()> {
    let held = core.locks.requests.lock(&request.id).await;
    with_locks(core, vec![plan.task.clone()], async move {
        let _held = held;
        syncing::recover(core, &request, plan).await;
    })
}

async fn claim_removal(core: &'static Core, removal: OpenRemoval) -> impl Future<Output = ()> {
    with_locks(core, vec![removal.task.clone()], async move {
        if let Err(cause) = workspace::recover_removal(core, removal).await {
            tracing::warn!("cannot finish removing the worktree: {cause}");
        }
    })
}

async fn claim_deletion(core: &'static Core, OpenDeletion { task }: OpenDeletion) -> impl Future<Output = ()> {
    with_locks(core, vec![task.clone()], async move {
        // A failure is recorded on the task.
        let _ = deletion::finish(core, &core.git(&[]).await, &task).await;
    })
}

async fn claim_checkpoint(core: &'static Core, OpenCheckpoint { owner }: OpenCheckpoint) -> impl Future<Output = ()> {
    let held = core.locks.checkpoints.lock(&owner).await;
    async move {
        let _held = held;
        if let Err(cause) = checkpoints::recover(core, owner).await {
            tracing::warn!("cannot take a checkpoint: {cause}");
        }
    }
}

fn reserved_names(core: &Core, ids: &[TaskId]) -> Vec<Reservation> {
    let mut names = Vec::new();
    for task in ids.iter().filter_map(|id| core.store.task(id.as_str()).ok()) {
        for part in task.parts() {
            if let WorkspaceState::Cutting { new_branch } = part.state {
                names.push(Reservation::renew(part.checkout.clone(), new_branch));
            }
        }
    }
    names
}

/// Queues for the locks of `tasks` at once. The returned future runs `work` under those locks, after the
/// previous node's git processes have ended.
fn with_locks(core: &'static Core, tasks: Vec<TaskId>, work: impl Future<Output = ()>) -> impl Future<Output = ()> {
    let queue_for_lock = |id| {
        let mut guard = Box::pin(maybe_done(unconstrained(async move { core.locks.tasks.lock(&id).await })));
        guard.as_mut().now_or_never();
        guard
    };
    let waiting: Vec<_> = tasks.into_iter().map(queue_for_lock).collect();
    async move {
        let mut guards = Vec::new();
        for mut guard in waiting {
            guard.as_mut().await;
            guards.extend(guard.as_mut().take_output());
        }
        core.wait_for_old_git().await;
        locks::holding(guards, work).await;
    }
}

async fn store_reply(core: &Core, request: Request, outcome: Result<impl Message>) {
    tracing::info!(error = outcome.as_ref().err().map(|error| &error.message), "recovered");
    let _ = requests::settle(core, request, outcome.map(|reply| reply.encode_to_vec().into())).await;
}
