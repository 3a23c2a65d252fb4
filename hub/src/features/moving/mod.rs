//! Takes tasks from one machine to another. The nodes hold the truth about a move. The hub only records each move that
//! it has begun, so that it can finish the move after a restart or a lost link.

mod destination;
mod reply_routes;
mod steps;
#[cfg(test)]
mod tests;

use rove_proto::ids::MoveId;
use rove_proto::pb::{MoveReply, MoveRequest};
use rove_runtime::background::spawn_one;

use self::steps::{MoveOutcome, MoveSteps};
use crate::features::prelude::*;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(3);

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

impl Operation for Move {
    const KIND: &'static str = "move";

    fn key(&self) -> String {
        self.id.to_string()
    }
}

pub(crate) struct Mover {
    fleet: &'static Fleet,
    /// By task id. Holding one keeps any other move of that task from beginning.
    pub locks: Locks<String>,
}

impl Mover {
    pub(crate) fn new(fleet: &'static Fleet) -> Self {
        Self { fleet, locks: Locks::default() }
    }

    /// Runs a move while the caller holds the task's lock. A move that stays open is finished in the background.
    pub(crate) async fn carry_out(&'static self, call: &Call, plan: Move) -> Result<MoveReply> {
        let outcome = MoveSteps::open(call, plan.clone()).await?.run().await;
        self.finish_later(plan);
        match outcome? {
            MoveOutcome::Moved(reply) => Ok(*reply),
            MoveOutcome::CalledOff(cause) => Err(cause),
        }
    }

    /// Ends a move that the task is already in: finishes it if it goes `to` the wanted machine, and else calls it off.
    /// Returns the reply if the task has thereby arrived where it is wanted.
    pub(crate) async fn end_earlier(&'static self, call: &Call, task: &str, to: &str) -> Result<Option<MoveReply>> {
        let Some(earlier) = self.unfinished(task).await? else { return Ok(None) };
        let is_wanted = to == AUTO || to == earlier.to;
        let steps = MoveSteps::open(call, earlier.clone()).await?;
        let outcome = if is_wanted { steps.run().await } else { steps.call_off(None).await };
        self.finish_later(earlier);
        match outcome? {
            MoveOutcome::Moved(reply) if is_wanted => Ok(Some(*reply)),
            _ => Ok(None),
        }
    }

    /// The move that the task is in: one of this hub's, or one that another hub has left.
    async fn unfinished(&self, task: &str) -> Result<Option<Move>> {
        let links = self.fleet.opened_machines().await?;
        if let Some(own) = self.open_moves().await?.into_iter().rfind(|own| own.task == task) {
            return Ok(Some(own));
        }
        let Some(from) = self.fleet.holder(task).await? else { return Ok(None) };
        let moving = from.task(task).and_then(|row| row.moving).filter(|moving| moving.task_id == task);
        let Some(pb::Moving { id, task_id, to_node, .. }) = moving else { return Ok(None) };
        for link in links {
            if link.node_id().await.is_ok_and(|node| node == to_node) {
                let (from, to) = (from.alias.clone(), link.alias.clone());
                return Ok(Some(Move { id: id.into(), task: task_id, from, to, clone: false, unattended: false }));
            }
        }
        if !steps::abort(&from, pb::MoveTicket { id, task_id }).await?.committed {
            return Ok(None);
        }
        let message = format!("the task {task} is on its way to a machine that cannot be reached from this one");
        Err(Error::new(Code::TaskMoving, message).task(task).hint("Repeat the move on the machine where it was begun."))
    }

    /// Also closes the moves that name a machine which has been removed. The tasks' own records still show those.
    pub(crate) async fn open_moves(&self) -> Result<Vec<Move>> {
        let (all, remotes) = (self.fleet.store.operations::<Move>().await?, self.fleet.remotes().await?);
        let is_known = |alias: &String| alias == LOCAL || remotes.iter().any(|link| link.alias == *alias);
        let (open, orphaned): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| is_known(&it.from) && is_known(&it.to));
        for plan in orphaned {
            self.fleet.store.close_operation(&plan).await?;
        }
        Ok(open)
    }

    fn finish_later(&'static self, plan: Move) {
        spawn_one(Move::KIND, plan.key(), move || self.finish(plan.clone()));
    }

    /// Tries again and again until the move is closed.
    pub(crate) async fn finish(&self, plan: Move) {
        sleep(FIRST_PAUSE).await;
        loop {
            match self.resume(&plan).await {
                Ok(false) => return,
                Ok(true) => {}
                Err(cause) => tracing::debug!("cannot finish a move yet: {cause}"),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns whether the move was still open.
    async fn resume(&self, plan: &Move) -> Result<bool> {
        let _lock = self.locks.lock(&plan.task).await;
        let is_open = self.open_moves().await?.iter().any(|open| open.id == plan.id);
        if is_open && !self.fleet.is_offline(&plan.from).await && !self.fleet.is_offline(&plan.to).await {
            let request = MoveRequest { task_id: plan.task.clone(), to: plan.to.clone(), clone: plan.clone };
            MoveSteps::open(&Call::own(self.fleet, &request).await?, plan.clone()).await?.run().await?;
        }
        Ok(is_open)
    }
}

/// Chooses the destination, and refuses a move that can be seen to fail while nothing has changed yet.
pub(crate) async fn prepare(
    call: &Call,
    from: &Link,
    request: &MoveRequest,
    unattended: bool,
) -> Result<(Move, Booking)> {
    let (id, task) = (ids::fresh::<MoveId>(), request.task_id.clone());
    let departure = pb::Departure {
        ticket: Some(pb::MoveTicket { id: id.to_string(), task_id: task.clone() }),
        to_node: String::new(),
        unattended,
        cwd: call.caller.cwd.clone().filter(|_| from.is_local()),
    };
    let summary = from.rpc(departure, async |to, it| to.move_steps().survey(it).await).await?;
    let booking = destination::choose(call, from, request, &summary).await?;
    let (from, to) = (from.alias.clone(), booking.link.alias.clone());
    Ok((Move { id, task, from, to, clone: request.clone, unattended }, booking))
}
