//! Gives out slots. Every start of an engine holds one.

use rove_engines::EnginePin;
use rove_proto::pb::Stage;

use super::count::{Admission, Count, Limit, Use};
use super::{sleeping, survey};
use crate::tasks::occupancy::Start;
use crate::tasks::prelude::*;

/// The `reason` of an `ENGINE_LIMIT` that is not about a full machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LimitReason {
    UsageLimit,
}

/// Keeps a slot for a task, and keeps its engine awake. Once the engine has started, the engine holds the slot.
#[must_use]
pub(crate) struct Slot {
    core: &'static Core,
    entry: (TaskId, Start),
}

impl Slot {
    fn new(core: &'static Core, task: &TaskId, start: Start) -> Self {
        core.occupancy.reserved.lock().push((task.clone(), start));
        core.occupancy.changed.send_replace(());
        Self { core, entry: (task.clone(), start) }
    }

    /// Waits until the engines that were put to sleep have exited, so that the limit also holds for processes.
    pub(in crate::tasks::session) async fn vacated(&self) {
        drop(self.core.occupancy.exits.write().await);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let occupancy = &self.core.occupancy;
        occupancy.reserved.lock().extract_if(.., |entry| *entry == self.entry).next();
        occupancy.changed.send_replace(());
    }
}

/// Reserves a slot for queued work, and puts engines to sleep if that makes room. The task need not exist yet.
pub(crate) async fn reserve_queued(core: &'static Core, task: &TaskId, engine: &EnginePin) -> Result<Slot> {
    reserve(core, task, survey::limit(core).await?, Some(engine)).await
}

/// Reserves a slot for a start that did not come from the queue. The caller holds the task's lock.
pub(in crate::tasks::session) async fn reserve_direct(
    core: &'static Core,
    task: &TaskId,
    max_live: Option<u32>,
) -> Result<Slot> {
    let is_reserved = core.occupancy.reserved.lock().iter().any(|(holder, _)| holder == task);
    match max_live {
        Some(slots) if !is_reserved => reserve(core, task, Limit::Set(slots), None).await,
        _ => Ok(Slot::new(core, task, Start::Direct)),
    }
}

async fn reserve(core: &'static Core, task: &TaskId, limit: Limit, queued: Option<&EnginePin>) -> Result<Slot> {
    let start = if queued.is_some() { Start::Queued } else { Start::Direct };
    let _admission = core.occupancy.admission.lock().await;
    let mut count = survey::from_store(core, limit);
    if let Some(engine) = queued.filter(|_| !count.holds(task)) {
        refuse_if_limited(&count, engine)?;
    }
    if count.admit(task, start) != Admission::Granted {
        count = survey::count(core, limit, Duration::ZERO).await;
    }
    if count.admit(task, start) != Admission::Granted {
        forget_exited(core, &mut count).await;
    }
    loop {
        match count.admit(task, start) {
            Admission::Granted => return Ok(Slot::new(core, task, start)),
            Admission::Full(live) => return Err(full(limit, live)),
            Admission::AfterSleepOf(sleeper) => {
                match sleeping::put_to_sleep(core, &sleeper).await? {
                    None => count.uses.remove(&sleeper),
                    Some(still) => count.uses.insert(sleeper, still),
                };
            }
        }
    }
}

/// The PTY host knows of an engine's exit a moment before the store does.
async fn forget_exited(core: &Core, count: &mut Count) {
    let reserved: HashSet<_> = core.occupancy.reserved.lock().iter().map(|(task, _)| task.clone()).collect();
    let Ok(sessions) = core.host.inventory(count.uses.keys()).await else { return };
    let is_live = |task: &TaskId| {
        let session = sessions.get(&TabKey::new(task, &TabId::first()).session());
        session.is_some_and(|info| matches!(info.stage(), Stage::Init | Stage::Engine))
    };
    count
        .uses
        .retain(|task, it| matches!(it, Use::Reserved(_) | Use::Waking) || reserved.contains(task) || is_live(task));
}

fn refuse_if_limited(count: &Count, engine: &EnginePin) -> Result<()> {
    let name = survey::limited_as(engine);
    let Some(reset) = count.resets.get(name) else { return Ok(()) };
    let message = format!("{name} has reached a usage limit on this machine, until {}", time::iso(*reset));
    Err(Error::new(Code::EngineLimit, message).with(|error| error.reason = Some(variant_name(LimitReason::UsageLimit))))
}

fn full(limit: Limit, live: u32) -> Error {
    let message = match limit {
        Limit::Set(slots) => format!("{live} engines are running, and engine.maxLiveSessions is {slots}"),
        Limit::Default(slots) => format!("{live} engines are at work, and this machine has room for {slots}"),
    };
    Error::new(Code::EngineLimit, message).with(|error| (error.live, error.limit) = (Some(live), Some(limit.slots())))
}
