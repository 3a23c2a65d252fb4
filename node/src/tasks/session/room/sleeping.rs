//! Puts engines to sleep, and keeps them awake for their viewers.

use rove_proto::pb::Stage;
use tokio::sync::oneshot;

use super::count::Use;
use super::survey;
use crate::tasks::prelude::*;
use crate::tasks::session::rest::{self, Rest};

/// A task that stays locked for longer is being worked on. The limit also prevents a deadlock with its lock's holder,
/// who may be waiting for a slot.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);

/// Keeps a task's engine awake while a person looks at one of its terminals.
pub(crate) struct Viewer {
    core: &'static Core,
    task: TaskId,
}

impl Viewer {
    /// Once this has returned, the engine is either marked as asleep or stays awake.
    pub(crate) async fn of(core: &'static Core, task: &TaskId) -> Self {
        let _admission = core.occupancy.admission.lock().await;
        core.occupancy.viewed.lock().push(task.clone());
        core.occupancy.changed.send_replace(());
        Self { core, task: task.clone() }
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let occupancy = &self.core.occupancy;
        // The person may have left a draft.
        occupancy.looks.lock().remove(&self.task);
        occupancy.viewed.lock().extract_if(.., |task| *task == self.task).next();
        occupancy.changed.send_replace(());
    }
}

/// Returns what the task still does with its slot, which is nothing once it sleeps. Its engine then exits in the
/// background. The caller holds the admission lock, and has counted the task as sleepy under it.
pub(super) async fn put_to_sleep(core: &'static Core, id: &TaskId) -> Result<Option<Use>> {
    let key = TabKey::new(id, &TabId::first());
    let locks = async { (core.locks.tasks.lock(id).await, core.locks.tabs.lock(&key).await) };
    let Ok(locks) = timeout(LOCK_TIMEOUT, locks).await else { return Ok(Some(Use::Working)) };
    let (Ok(task), Some(tab)) = (core.store.task(id.as_str()), core.store.tab(&key).filter(Tab::has_engine)) else {
        return Ok(None);
    };
    let seen = rest::by_signals(&task, &tab, time::now());
    match seen {
        Rest::AtWork => return Ok(Some(Use::Working)),
        Rest::Sleepy { since } if survey::look(core, id, since).await => {}
        _ => return Ok(Some(Use::Resting)),
    }

    let marked = key.clone();
    let mark = move |tx: &mut Tx<'_>| {
        let task = tx.task(&marked.task)?;
        let unchanged = tx.tab(&marked).filter(|tab| rest::by_signals(&task, tab, time::now()) == seen);
        let Some(tab) = unchanged else { return Ok(false) };
        // The run is closed before its engine is ended, so that the exit is not reported as a death.
        let run = tab.run.clone().map(|run| Run { phase: RunPhase::Closed, asleep: true, ..run });
        tx.put_tab(Tab { run, ..tab }).map(|()| true)
    };
    let exiting = core.occupancy.exits.read().await;
    let (tell, told) = oneshot::channel();
    // This goes on if the caller leaves, or an engine would be marked and left running.
    rove_runtime::background::detach(async move {
        let outcome = core.store.write(mark).await;
        let is_asleep = outcome == Ok(true);
        let _ = tell.send(outcome);
        if is_asleep {
            hang_up(core, &key).await;
        }
        drop((locks, exiting));
    });
    Ok((!told.await.describe("put an engine to sleep")??).then_some(Use::Working))
}

async fn hang_up(core: &Core, key: &TabKey) {
    fail_point!("sleep.marked");
    match core.host.hang_up(std::slice::from_ref(key)).await {
        Ok(()) => tracing::info!(task = %key.task, "its engine was put to sleep"),
        Err(cause) => tracing::warn!(task = %key.task, "cannot end the engine that was put to sleep: {cause}"),
    }
}

/// Ends the engines that an earlier node marked as asleep just before it died.
pub(super) async fn finish_interrupted(core: &Core) {
    let asleep: Vec<_> =
        core.store.read(|cache| cache.all_tabs().filter(|tab| tab.is_asleep()).map(|tab| tab.key.clone()).collect());
    if asleep.is_empty() {
        return;
    }
    let Ok(sessions) = core.host.inventory([]).await else { return };
    for key in asleep.iter().filter(|key| sessions.get(&key.session()).is_some_and(|it| it.stage() != Stage::Ended)) {
        let _lock = core.locks.tasks.lock(&key.task).await;
        if super::is_asleep(core, key) {
            hang_up(core, key).await;
        }
    }
}
