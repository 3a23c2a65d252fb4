//! Records how a start went, so that the Inbox has what failed.

use std::time::Duration;

use rove_proto::ids::TaskId;
use rove_proto::pb::{self, Stage};
use rove_proto::{Error, Result, time};
use rove_runtime::background;

use crate::Node;
use crate::model::supervision::{Init, Problem, Startup};
use crate::model::{TabKey, Task};

const LAST_LINES: usize = 12;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A start is not undone because it cannot be recorded.
async fn change(node: &Node, id: &TaskId, change: impl Fn(&mut Startup) + Clone + Send + 'static) {
    let Ok(task) = node.store.task(id.as_str()) else { return };
    let mut changed = task.supervision.startup.clone();
    change(&mut changed);
    let id = id.clone();
    if changed != task.supervision.startup
        && let Err(cause) = node.store.write(move |tx| tx.supervise(&id, |it| change(&mut it.startup))).await
    {
        tracing::warn!(task = %task.id, "cannot record how its start went: {cause}");
    }
}

/// The engine's terminal has opened.
pub(in crate::tasks::session) async fn note_start(node: &'static Node, task: &Task, init: Option<Init>) {
    change(node, &task.id, move |startup| *startup = Startup::begun(init.clone())).await;
    follow(node, &task.first_tab());
}

/// For a task that has never had an engine. A refusal to start one again is news only to its caller.
pub(crate) async fn note_failed_start(node: &Node, id: &TaskId, error: &Error) {
    if node
        .store
        .task(id.as_str())
        .is_ok_and(|task| node.store.tab(&task.first_tab()).is_none_or(|tab| tab.run.is_none()))
    {
        note_failure(node, id, error).await;
    }
}

pub(in crate::tasks::session) async fn note_failure(node: &Node, id: &TaskId, error: &Error) {
    let failure = Problem { at: time::now(), note: error.message.clone() };
    change(node, id, move |startup| startup.failure = Some(failure.clone())).await;
}

pub(super) async fn note_approval(node: &Node, id: &TaskId) {
    change(node, id, |startup| _ = startup.init.take_if(|init| matches!(init, Init::NotApproved(_)))).await;
}

/// Waits in the background for the end of an init script that is running.
pub(in crate::tasks::session) fn follow(node: &'static Node, key: &TabKey) {
    let init = node
        .store
        .task(key.task.as_str())
        .ok()
        .and_then(|task| Some((task.first_tab(), task.supervision.startup.init.clone()?)));
    if let Some((key, Init::Running { generation })) = init {
        background::spawn_one("init", generation.clone(), move || record_end(node, key.clone(), generation.clone()));
    }
}

async fn record_end(node: &Node, key: TabKey, generation: String) {
    let info = loop {
        // The stream also ends when the host is upgraded, so the session itself decides.
        let _ = init_is_over(node, &key).await;
        match node.host.session(&key).await.map(|info| info.filter(|info| info.generation == generation)) {
            Ok(info) if info.as_ref().is_none_or(|info| info.stage() != Stage::Init) => break info,
            _ => tokio::time::sleep(RETRY_PAUSE).await,
        }
    };
    let failure = info.as_ref().and_then(failure).map(|note| Init::Failed(Problem { at: time::now(), note }));
    let running = Some(Init::Running { generation });
    let end = move |startup: &mut Startup| {
        if startup.init == running {
            startup.init.clone_from(&failure);
        }
    };
    change(node, &key.task, end).await;
}

pub(in crate::tasks::session) async fn init_is_over(node: &Node, key: &TabKey) -> Result<()> {
    let mut updates = node.host.follow(key, u64::MAX).await?;
    while updates.message().await?.and_then(|update| update.info).is_some_and(|info| info.stage() == Stage::Init) {}
    Ok(())
}

/// The last lines of an init script that has failed. The very last is the host's, and says how.
pub(in crate::tasks::session) fn failure(info: &pb::SessionInfo) -> Option<String> {
    let lines = &info.init_failure.as_ref()?.tail;
    Some(lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
}
