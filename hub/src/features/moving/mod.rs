//! Takes tasks from one machine to another. The nodes hold the truth about a move; the hub keeps only a note of each
//! that it has begun, so that it sees them through after a restart or a lost link.

pub(crate) mod destination;
pub(crate) mod reply_routes;
pub(crate) mod steps;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rove_proto::ids::{self, MoveId};
use rove_proto::pb::{self, MoveReply, MoveRequest};
use rove_proto::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

pub(crate) use self::steps::{Ending, Handover};
use crate::Hub;
use crate::call::Call;
use crate::features::drain;
use crate::features::placement::AUTO;
use crate::fleet::link::{LOCAL, Link};
use crate::fleet::resend::{self, LINK_TIMEOUT};

const ROUND_PAUSE: Duration = Duration::from_millis(500);
/// After a try at finishing a move that got no further.
const RETRY_PAUSE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Mover {
    /// By task.
    turns: parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>,
    /// There may be a move to finish, or a machine to drain.
    pub work: Notify,
    pub setbacks: drain::Setbacks,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Move {
    pub id: MoveId,
    pub task: String,
    pub from: String,
    to: String,
    clone: bool,
    unattended: bool,
}

impl Move {
    fn ticket(&self) -> pb::MoveTicket {
        pb::MoveTicket { id: self.id.to_string(), task_id: self.task.clone() }
    }
}

impl Mover {
    fn turn(&self, task: &str) -> Arc<Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(task).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(task.to_owned(), Arc::downgrade(&turn));
        turn
    }

    /// Waits for a move of the task, and keeps any other from beginning.
    pub(crate) async fn hold(&self, task: &str) -> OwnedMutexGuard<()> {
        self.turn(task).lock_owned().await
    }

    pub(crate) fn free_turn(&self, task: &str) -> Option<OwnedMutexGuard<()>> {
        self.turn(task).try_lock_owned().ok()
    }
}

pub(crate) async fn move_task(call: Arc<Call>, request: MoveRequest) -> Result<MoveReply> {
    if call.machine.is_some() {
        return Err(Error::usage(
            Code::ConflictingFlags,
            "move",
            "move finds the task by its id; give --to, not --machine",
        ));
    }
    let _turn = call.hub.mover.hold(&request.task_id).await;
    let outcome = finish_or_begin(&call, &request).await;
    call.hub.mover.work.notify_one();
    outcome
}

async fn finish_or_begin(call: &Call, request: &MoveRequest) -> Result<MoveReply> {
    if request.to != AUTO {
        call.hub.machine(&request.to).await?;
    }
    if let Some(earlier) = unfinished(call.hub, &request.task_id).await? {
        let is_wanted = request.to == AUTO || request.to == earlier.to;
        let handover = Handover::open(call, earlier).await?;
        let ending = if is_wanted { handover.run().await? } else { handover.call_off(None).await? };
        match ending {
            Ending::Moved(reply) if is_wanted => return Ok(*reply),
            _ => {}
        }
    }
    let from = call.machine_of(Some(&request.task_id)).await?;
    let mut booking = None;
    let decide = async {
        if from.alias == request.to && from.read_mirror(|mirror| mirror.holds(&request.task_id)) {
            return Ok(None);
        }
        let (plan, booked) = prepare(call, &from, request, false).await?;
        booking = Some(booked);
        Ok(Some(plan))
    };
    let Some(plan) = call.plan(decide).await? else {
        call.refresh_mirror(&from).await?;
        let row = from.read_mirror(|mirror| mirror.tasks().find(|task| task.id == request.task_id));
        return Ok(MoveReply {
            task_id: request.task_id.clone(),
            to: from.alias.clone(),
            epoch: row.ok_or_else(|| Error::task_not_found(&request.task_id))?.epoch(),
            salvaged: Some(pb::Names::default()),
            ..Default::default()
        });
    };
    let mut reply = Handover::open(call, plan).await?.run().await?.into_result()?;
    reply.warnings.extend(drain::warning(call.hub, &reply.to).await);
    booking.iter().for_each(|booking| booking.confirm());
    Ok(reply)
}

/// Refuses whatever can be seen to fail, while nothing has changed.
pub(crate) async fn prepare(
    call: &Call,
    from: &Link,
    request: &MoveRequest,
    unattended: bool,
) -> Result<(Move, crate::features::placement::Booking)> {
    let (id, task) = (ids::fresh::<MoveId>(), request.task_id.clone());
    let departure = pb::Departure {
        ticket: Some(pb::MoveTicket { id: id.to_string(), task_id: task.clone() }),
        to_node: String::new(),
        unattended,
        cwd: call.caller.cwd.clone().filter(|_| from.is_local()),
    };
    let cargo = resend::read(from, |connection| {
        let departure = departure.clone();
        async move { steps::client(&connection).survey(departure).await }
    });
    let booking = destination::choose(call, from, request, cargo.await?.get_ref()).await?;
    let (from, to) = (from.alias.clone(), booking.link.alias.clone());
    Ok((Move { id, task, from, to, clone: request.clone, unattended }, booking))
}

/// The move that the task is in: one of this hub's, or one that another hub has left.
async fn unfinished(hub: &'static Hub, task: &str) -> Result<Option<Move>> {
    let links: Vec<_> = [hub.local().clone()].into_iter().chain(hub.warm_machines().await?).collect();
    if let Some(own) = open_moves(hub).await?.into_iter().rfind(|own| own.task == task) {
        return Ok(Some(own));
    }
    let Some(from) = hub.holder(task).await? else { return Ok(None) };
    let row = from.read_mirror(|mirror| mirror.tasks().find(|row| row.id == task));
    let Some(moving) = row.and_then(|row| row.moving).filter(|moving| moving.task_id == task) else { return Ok(None) };
    for link in links {
        if link.connection(None, LINK_TIMEOUT).await.is_ok_and(|open| open.hello.node_id == moving.to_node) {
            let (from, to) = (from.alias.clone(), link.alias.clone());
            return Ok(Some(Move {
                id: moving.id.into(),
                task: moving.task_id,
                from,
                to,
                clone: false,
                unattended: false,
            }));
        }
    }
    let ticket = pb::MoveTicket { id: moving.id, task_id: moving.task_id };
    if !steps::abort(&from, ticket).await?.committed {
        return Ok(None);
    }
    let message = format!("the task {task} is on its way to a machine that cannot be reached from this one");
    Err(Error::new(Code::TaskMoving, message).task(task).hint("Repeat the move on the machine where it was begun."))
}

/// Drops the notes that name a machine which has since been removed. Its tasks' own records still tell of their moves.
async fn open_moves(hub: &'static Hub) -> Result<Vec<Move>> {
    let (noted, machines) = (hub.store.moves().await?, hub.machines().await?);
    let is_known = |alias: &String| alias == LOCAL || machines.iter().any(|link| link.alias == *alias);
    let (open, void): (Vec<_>, Vec<_>) = noted.into_iter().partition(|it| is_known(&it.from) && is_known(&it.to));
    for plan in void {
        hub.store.forget_move(&plan.id).await?;
    }
    Ok(open)
}

/// Runs for as long as the hub does. With no move open and no machine drained, it sleeps.
pub(crate) async fn keep_moving(hub: &'static Hub) {
    loop {
        match look_for_work(hub).await {
            Ok(true) => {}
            Ok(false) => hub.mover.work.notified().await,
            Err(cause) => tracing::warn!("cannot look for tasks to move: {cause}"),
        }
        tokio::time::sleep(ROUND_PAUSE).await;
    }
}

/// Returns whether there will be more.
async fn look_for_work(hub: &'static Hub) -> Result<bool> {
    let (open, drained) = (open_moves(hub).await?, hub.store.drained().await?);
    for plan in &open {
        if let Some(turn) = hub.mover.free_turn(&plan.task) {
            let plan = plan.clone();
            tokio::spawn(async move {
                let outcome = resume(hub, plan).await;
                drop(turn);
                outcome.inspect_err(|cause| tracing::debug!("cannot finish a move yet: {cause}"))
            });
        }
    }
    for alias in &drained {
        if let Ok(link) = hub.machine(alias).await {
            drain::advance(hub, &link, &open);
        }
    }
    if !open.is_empty() {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    Ok(!open.is_empty() || !drained.is_empty())
}

async fn resume(hub: &'static Hub, plan: Move) -> Result<()> {
    // It may have ended since it was listed.
    if !hub.store.moves().await?.iter().any(|open| open.id == plan.id) {
        return Ok(());
    }
    // A link comes back by itself, at a pace that a call would override.
    for alias in [&plan.from, &plan.to] {
        if hub.machine(alias).await?.status().connection.is_none() {
            return Ok(());
        }
    }
    let call =
        Call::own(hub, &MoveRequest { task_id: plan.task.clone(), to: plan.to.clone(), clone: plan.clone }).await?;
    Handover::open(&call, plan).await?.run().await.map(drop)
}
