//! Records how an engine's start went, so that the Inbox can show a failure.

use rove_proto::pb::Stage;
use rove_runtime::background;

use crate::model::supervision::{Init, Startup, StartupProblem};
use crate::tasks::prelude::*;

const LAST_LINES: usize = 12;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A failure to record is only logged, since it must not undo the start.
async fn change(core: &Core, id: &TaskId, change: impl Fn(&mut Startup) + Clone + Send + 'static) {
    let Ok(task) = core.store.task(id.as_str()) else { return };
    let mut changed = task.supervision.startup.clone();
    change(&mut changed);
    if changed != task.supervision.startup
        && let Err(cause) = core.store.supervise(id, move |it| change(&mut it.startup)).await
    {
        tracing::warn!(task = %task.id, "cannot record how its start went: {cause}");
    }
}

/// Records that the engine's terminal has opened.
pub(crate) async fn note_start(core: &'static Core, task: &Task, init: Option<Init>) {
    change(core, &task.id, move |startup| *startup = Startup::begun(init.clone())).await;
    follow(core, task);
}

/// Records a failure only if the task has never had an engine. A failed restart is reported to its caller alone.
pub(crate) async fn note_failed_start(core: &Core, id: &TaskId, error: &Error) {
    if core.store.tab(&TabKey::new(id, &TabId::first())).is_none_or(|tab| tab.run.is_none()) {
        note_failure(core, id, error).await;
    }
}

pub(crate) async fn note_failure(core: &Core, id: &TaskId, error: &Error) {
    let failure = StartupProblem { at: time::now(), note: error.message.clone() };
    change(core, id, move |startup| startup.failure = Some(failure.clone())).await;
}

pub(super) async fn note_approval(core: &Core, id: &TaskId) {
    change(core, id, |startup| _ = startup.init.take_if(|init| matches!(init, Init::NotApproved(_)))).await;
}

/// Waits in the background for the end of an init script that is running.
pub(crate) fn follow(core: &'static Core, task: &Task) {
    let init = core.store.task(task.id.as_str()).ok().and_then(|now| now.supervision.startup.init.clone());
    let Some(Init::Running { generation }) = init else { return };
    let key = task.first_tab();
    background::spawn_one("init", generation.clone(), move || record_end(core, key.clone(), generation.clone()));
}

async fn record_end(core: &Core, key: TabKey, generation: String) {
    let info = loop {
        // The stream also ends when the host is upgraded, so the session itself decides.
        let _ = wait_for_script(core, &key).await;
        match core.host.session(&key).await.map(|info| info.filter(|info| info.generation == generation)) {
            Ok(info) if info.as_ref().is_none_or(|info| info.stage() != Stage::Init) => break info,
            _ => sleep(RETRY_PAUSE).await,
        }
    };
    let failure = info.as_ref().and_then(failure).map(|note| Init::Failed(StartupProblem { at: time::now(), note }));
    let running = Some(Init::Running { generation });
    let end = move |startup: &mut Startup| {
        if startup.init == running {
            startup.init.clone_from(&failure);
        }
    };
    change(core, &key.task, end).await;
}

pub(crate) async fn wait_for_script(core: &Core, key: &TabKey) -> Result<()> {
    core.host.wait_while(key, |info| info.stage() == Stage::Init).await
}

/// The last lines of a failed init script. The PTY host adds the very last one, which says how it failed.
pub(crate) fn failure(info: &pb::SessionInfo) -> Option<String> {
    let lines = &info.init_failure.as_ref()?.tail;
    Some(lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
}
