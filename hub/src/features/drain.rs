//! Empties a drained machine: each of its tasks goes where there is room, as soon as it is at rest.

use rove_proto::pb::{MoveRequest, TaskKind};
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::moving::{self, Move, Mover};
use crate::features::prelude::*;
use crate::fleet::Side;

const POLL_PERIOD: Duration = Duration::from_millis(500);
/// The pause after a refusal, which changes nothing but costs some git work.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// The pause after a move that was called off, which has restarted the task's engine for nothing.
const AFTER_FAILURE: Duration = Duration::from_secs(120);
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(2);
const PARALLEL_MOVES: usize = 4;

pub(crate) struct Drains {
    fleet: &'static Fleet,
    mover: &'static Mover,
    /// For each task that has failed to leave: why, and when to try again.
    failures: Mutex<HashMap<String, (String, Instant)>>,
    slots: Semaphore,
    changed: Notify,
}

impl Drains {
    pub(crate) fn new(fleet: &'static Fleet, mover: &'static Mover) -> Self {
        let slots = Semaphore::new(PARALLEL_MOVES);
        Self { fleet, mover, failures: Mutex::default(), slots, changed: Notify::new() }
    }

    /// Drains a machine, or ends its drain. Either way, tasks that have failed to leave are tried again at once.
    pub(crate) async fn set(&self, link: &Link, drained: bool) -> Result<()> {
        self.fleet.store.set_drained(&link.alias, drained).await?;
        self.failures.lock().clear();
        self.changed.notify_one();
        Ok(())
    }

    /// Runs for as long as the hub does, and sleeps while no machine is drained.
    pub(crate) async fn run(&'static self) {
        loop {
            match self.start_due_moves().await {
                Ok(true) => {}
                Ok(false) => self.changed.notified().await,
                Err(cause) => tracing::warn!("cannot look for tasks to move: {cause}"),
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Returns whether any machine is drained.
    async fn start_due_moves(&'static self) -> Result<bool> {
        let (open, drained) = (self.mover.open_moves().await?, self.fleet.store.drained().await?);
        for link in self.fleet.machines().await.iter().filter(|link| drained.contains(&link.alias) && !link.is_stale())
        {
            self.start_moves_from(link, &open);
        }
        Ok(!drained.is_empty())
    }

    fn start_moves_from(&'static self, link: &Arc<Link>, open: &[Move]) {
        let (leaving, _) = movable_and_fixed(link);
        for task in leaving.iter().filter(|task| *leader(task, &leaving) == task.id && task.moving.is_none()) {
            let is_due = self.failures.lock().get(&task.id).is_none_or(|(_, due)| *due <= Instant::now());
            let is_arriving = open.iter().any(|open| open.task == task.id && open.from != link.alias);
            let Some(lock) = self.mover.locks.try_lock(&task.id).filter(|_| is_due && !is_arriving) else { continue };
            let (link, task) = (link.clone(), task.id.clone());
            tokio::spawn(async move {
                let _held = (lock, self.slots.acquire().await);
                let mut pause = AFTER_REFUSAL;
                let outcome = self.move_away(&link, &task, &mut pause).await;
                let mut failures = self.failures.lock();
                match outcome {
                    Ok(()) => failures.remove(&task),
                    Err(busy) if busy.code() == Code::TaskBusy => {
                        failures.insert(task, (busy.to_string(), Instant::now()))
                    }
                    Err(cause) => failures.insert(task, (cause.to_string(), Instant::now() + pause)),
                };
            });
        }
    }

    /// Lengthens `pause` once the move has begun, since a failure is then more than a refusal.
    async fn move_away(&self, link: &Link, task: &str, pause: &mut Duration) -> Result<()> {
        // The drain may have ended while this waited for a slot.
        if !self.fleet.store.drained().await?.contains(&link.alias) {
            return Ok(());
        }
        let request = MoveRequest { task_id: task.to_owned(), to: AUTO.to_owned(), clone: false };
        let call = Call::own(self.fleet, &request).await?;
        let (plan, booking) = moving::prepare(&call, link, &request, true).await?;
        *pause = AFTER_FAILURE;
        let reply = self.mover.carry_out(&call, plan).await?;
        booking.confirm();
        tracing::info!(task, from = link.alias, to = reply.to, "drained a task");
        Ok(())
    }

    pub(crate) async fn progress(&self, link: &Link, answers: bool) -> pb::DrainProgress {
        let (leaving, staying) = movable_and_fixed(link);
        let wait =
            |task: &pb::Task, reason: &str| pb::DrainWait { task_id: task.id.clone(), reason: reason.to_owned() };
        let mut remaining: Vec<_> =
            leaving.iter().map(|task| wait(task, &self.why_still_there(task, &leaving))).collect();
        let mut is_known = answers && !link.is_stale();
        if is_known {
            let projects: Vec<_> = link.tasks().into_iter().filter(|task| task.kind() == TaskKind::Main).collect();
            let fixed: Vec<_> = staying.iter().chain(&projects).collect();
            let looks: Vec<_> = fixed.iter().map(|task| engine_runs(link, &task.id)).collect();
            let running = join_all(looks).await;
            for (task, _) in fixed.iter().zip(&running).filter(|(_, runs)| **runs == Some(true)) {
                remaining
                    .push(wait(task, &format!("its engine is running, and it cannot move, since {}", why_fixed(task))));
            }
            is_known = !remaining.is_empty() || !running.contains(&None);
        }
        pb::DrainProgress {
            done: is_known.then_some(remaining.is_empty()),
            remaining,
            staying_reasons: staying.iter().map(|task| wait(task, &why_fixed(task))).collect(),
            staying: staying.into_iter().map(|task| task.id).collect(),
        }
    }

    fn why_still_there(&self, task: &pb::Task, leaving: &[pb::Task]) -> String {
        if task.moving.is_some() {
            return "it is moving".to_owned();
        }
        let failures = self.failures.lock();
        failures.get(leader(task, leaving)).map_or("it has yet to be tried", |(reason, _)| reason).to_owned()
    }
}

/// The warning for a caller who has just put a task on a drained machine by name.
pub(crate) async fn warning(fleet: &Fleet, alias: &str) -> Option<String> {
    let is_drained = fleet.store.drained().await.ok()?.iter().any(|drained| drained == alias);
    is_drained.then(|| format!("{alias} is drained, so its tasks are moved away until `rove machine undrain {alias}`"))
}

/// Splits a machine's tasks into those that can leave and those that cannot. Projects are in neither list.
fn movable_and_fixed(link: &Link) -> (Vec<pb::Task>, Vec<pb::Task>) {
    let tasks: Vec<_> = link.tasks();
    let is_fixed =
        |task: &&pb::Task| task.kind() != TaskKind::Task || task.routine.is_some() || Side::of(task).is_some();
    let fixed: Vec<_> = tasks.iter().filter(is_fixed).map(|task| task.id.clone()).collect();
    let can_leave = |task: &pb::Task| !fixed.contains(task.shares_workspace_of.as_ref().unwrap_or(&task.id));
    tasks.into_iter().filter(|task| task.kind() != TaskKind::Main).partition(can_leave)
}

/// The task whose move takes this one along. That may be the task itself.
fn leader<'a>(task: &'a pb::Task, leaving: &[pb::Task]) -> &'a String {
    let above = [&task.parent_task_id, &task.shares_workspace_of].into_iter().flatten();
    above.into_iter().find(|id| leaving.iter().any(|other| other.id == **id)).unwrap_or(&task.id)
}

fn why_fixed(task: &pb::Task) -> String {
    if let Some(machine) = &task.workspace_on {
        format!("its files are on {machine}")
    } else if let Some(host) = &task.agent_on {
        format!("its agent is on {host}")
    } else if task.routine.is_some() {
        "it belongs to a routine".to_owned()
    } else if let Some(owner) = &task.shares_workspace_of {
        format!("it shares the folder of {owner}")
    } else {
        "it works in a folder of yours".to_owned()
    }
}

/// `None` if the node did not say.
async fn engine_runs(link: &Link, task: &str) -> Option<bool> {
    let request = pb::GetTaskRequest { task_id: task.to_owned() };
    match timeout(LIVENESS_TIMEOUT, link.ask(&request)).await.ok()? {
        Ok(reply) => reply.running,
        Err(error) => (error.code() == Code::TaskNotFound).then_some(false),
    }
}
