//! Empties a drained machine: each of its tasks goes where there is room, as soon as it is at rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rove_proto::pb::{self, MoveRequest, TaskKind};
use rove_proto::{Code, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::Hub;
use crate::call::Call;
use crate::features::moving::{Handover, Move, prepare};
use crate::features::placement::AUTO;
use crate::fleet::link::Link;

/// A refusal changes nothing, but costs some git work.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// A move that is called off has restarted the task's engine for nothing.
const AFTER_FAILURE: Duration = Duration::from_secs(120);
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(2);
static SLOTS: Semaphore = Semaphore::const_new(4);

/// By task: why it has not left, and when to try again.
#[derive(Default)]
pub(crate) struct Setbacks(Mutex<HashMap<String, (String, Instant)>>);

/// Marks a machine, or clears its mark. Either way, tasks that were held back are tried again at once.
pub(crate) async fn set(hub: &Hub, link: &Link, drained: bool) -> Result<()> {
    hub.store.set_drained(&link.alias, drained).await?;
    hub.mover.setbacks.0.lock().clear();
    hub.mover.work.notify_one();
    Ok(())
}

/// A machine's tasks, apart from those of projects: the ones that can leave, and the ones that never do.
fn sort_out(link: &Link) -> (Vec<pb::Task>, Vec<pb::Task>) {
    let tasks: Vec<_> = link.read_mirror(|mirror| mirror.tasks().collect());
    let is_fixed = |task: &&pb::Task| {
        task.kind() != TaskKind::Task
            || task.routine.is_some()
            || crate::features::remote_workspace::Half::of(task).is_some()
    };
    let fixed: Vec<_> = tasks.iter().filter(is_fixed).map(|task| task.id.clone()).collect();
    let can_leave = |task: &pb::Task| !fixed.contains(task.shares_workspace_of.as_ref().unwrap_or(&task.id));
    tasks.into_iter().filter(|task| task.kind() != TaskKind::Main).partition(can_leave)
}

/// The task whose move takes this one along, which may be itself.
fn leader<'a>(task: &'a pb::Task, leaving: &[pb::Task]) -> &'a String {
    let above = [&task.parent_task_id, &task.shares_workspace_of].into_iter().flatten();
    above.into_iter().find(|id| leaving.iter().any(|other| other.id == **id)).unwrap_or(&task.id)
}

/// Starts a try for each task that is due one.
pub(crate) fn advance(hub: &'static Hub, link: &Arc<Link>, open: &[Move]) {
    if link.is_stale() {
        return;
    }
    let (leaving, _) = sort_out(link);
    for task in leaving.iter().filter(|task| *leader(task, &leaving) == task.id && task.moving.is_none()) {
        let is_due = hub.mover.setbacks.0.lock().get(&task.id).is_none_or(|(_, due)| *due <= Instant::now());
        let is_spoken_for = open.iter().any(|open| open.task == task.id && open.from != link.alias);
        let Some(turn) = hub.mover.free_turn(&task.id).filter(|_| is_due && !is_spoken_for) else { continue };
        let (link, task) = (link.clone(), task.id.clone());
        tokio::spawn(async move {
            let (_turn, _slot) = (turn, SLOTS.acquire().await);
            let mut pause = AFTER_REFUSAL;
            let outcome = send_away(hub, &link, &task, &mut pause).await;
            let mut setbacks = hub.mover.setbacks.0.lock();
            match outcome {
                Ok(()) => setbacks.remove(&task),
                Err(busy) if busy.code() == Code::TaskBusy => setbacks.insert(task, (busy.to_string(), Instant::now())),
                Err(cause) => setbacks.insert(task, (cause.to_string(), Instant::now() + pause)),
            };
        });
    }
}

/// Lengthens `pause` once a failure would no longer be a mere refusal.
async fn send_away(hub: &'static Hub, link: &Link, task: &str, pause: &mut Duration) -> Result<()> {
    // It may have waited for its slot.
    if !hub.store.drained().await?.contains(&link.alias) {
        return Ok(());
    }
    let request = MoveRequest { task_id: task.to_owned(), to: AUTO.to_owned(), clone: false };
    let call = Call::own(hub, &request).await?;
    let (plan, booking) = prepare(&call, link, &request, true).await?;
    *pause = AFTER_FAILURE;
    let reply = Handover::open(&call, plan).await?.run().await?.into_result()?;
    booking.confirm();
    tracing::info!(machine = link.alias, ?reply, "drained a task");
    Ok(())
}

/// For a caller who has just put a task on the machine by name.
pub(crate) async fn warning(hub: &Hub, alias: &str) -> Option<String> {
    let is_drained = hub.store.drained().await.ok()?.iter().any(|drained| drained == alias);
    is_drained.then(|| format!("{alias} is drained, so its tasks are moved away until `rove machine undrain {alias}`"))
}

pub(crate) async fn progress(hub: &Hub, link: &Link, answers: bool) -> pb::DrainProgress {
    let (leaving, staying) = sort_out(link);
    let wait = |task: &pb::Task, reason: &str| pb::DrainWait { task_id: task.id.clone(), reason: reason.to_owned() };
    let mut remaining: Vec<_> = leaving.iter().map(|task| wait(task, &why_still_there(hub, task, &leaving))).collect();
    let mut is_known = answers && !link.is_stale();
    if is_known {
        let projects =
            link.read_mirror(|mirror| mirror.tasks().filter(|task| task.kind() == TaskKind::Main).collect::<Vec<_>>());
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

fn why_still_there(hub: &Hub, task: &pb::Task, leaving: &[pb::Task]) -> String {
    if task.moving.is_some() {
        return "it is moving".to_owned();
    }
    let setbacks = hub.mover.setbacks.0.lock();
    setbacks.get(leader(task, leaving)).map_or("it has yet to be tried", |(reason, _)| reason).to_owned()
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

/// `None` if that could not be learnt.
async fn engine_runs(link: &Link, task: &str) -> Option<bool> {
    let request = pb::GetTaskRequest { task_id: task.to_owned() };
    match timeout(LIVENESS_TIMEOUT, crate::features::remote_workspace::ask(link, &request)).await.ok()? {
        Ok(reply) => reply.running,
        Err(error) => (error.code() == Code::TaskNotFound).then_some(false),
    }
}
