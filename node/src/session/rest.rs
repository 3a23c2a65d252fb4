//! What "at rest" means. Whatever would end an engine, or take its folder, without being told to asks here first.

use std::time::Duration;

use rove_proto::ids::TaskId;
use rove_proto::pb::{self, Stage, State};
use rove_proto::{Code, Error, Result, time};

use crate::Node;
use crate::model::{Tab, TabKey, TabKind};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How much rest a caller needs.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rest<'a> {
    /// Nobody asked for this just now, so a person's draft, an open shell and a silent engine count as work too.
    pub unattended: bool,
    /// The tab that is calling, whose turn is this very call.
    pub caller: Option<&'a TabKey>,
    /// How long to wait for it.
    pub timeout: Duration,
}

/// Fails with `TASK_BUSY` unless all of `tasks` are at rest, or come to rest in time.
pub(crate) async fn require(node: &Node, tasks: &[TaskId], rest: Rest<'_>) -> Result<()> {
    for task in tasks.iter().filter_map(|id| node.store.task(id.as_str()).ok()) {
        crate::original::refuse_if_running(node, &task).await?;
    }
    let deadline = tokio::time::Instant::now() + rest.timeout;
    loop {
        let sessions = node.host.inventory(tasks).await?;
        let busy = tasks.iter().flat_map(|id| node.store.tabs(id)).find_map(|tab| {
            let open = sessions.get(&tab.key.session()).filter(|info| info.stage() != Stage::Ended);
            Some((work_in(&tab, open, rest)?, tab.key.task))
        });
        let Some((work, id)) = busy else { return Ok(()) };
        if tokio::time::Instant::now() >= deadline {
            return Err(Error::new(Code::TaskBusy, format!("the task {id} {work}")).task(&id));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn work_in(tab: &Tab, open: Option<&pb::SessionInfo>, rest: Rest<'_>) -> Option<&'static str> {
    let is_typed_in = open.and_then(|info| info.draft_until).is_some_and(|until| until > time::now());
    Some(match tab.state() {
        _ if rest.caller == Some(&tab.key) => return None,
        Some(State::Running) => "is in the middle of a turn",
        Some(State::PermissionNeeded) => "waits at a dialog",
        _ if tab.is_at_menu() => "waits at a dialog",
        _ if open.is_some_and(|info| info.stage() == Stage::Init) => "is running its init script",
        _ if !rest.unattended => return None,
        _ if is_typed_in => "has a person typing in it",
        None if tab.kind == TabKind::Engine && tab.has_engine() => {
            "has an engine that has not said whether it is at work"
        }
        _ if open.is_some() && (tab.kind != TabKind::Engine || tab.split.view().is_some()) => {
            "has a shell or an editor open"
        }
        _ => return None,
    })
}
