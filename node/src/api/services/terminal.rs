//! Attaches a viewer to a task's terminal.

use futures_util::{TryStreamExt, stream};
use rove_proto::pb::terminal_input::Input;
use rove_runtime::background;

use crate::api::server::Origin;
use crate::api::services::prelude::*;
use crate::model::TabKey;
use crate::tasks::session::room::{self, Viewer};
use crate::tasks::{Core, session};

async fn open_terminal(core: &'static Core, task: &TaskId, name: &str) -> Result<(TabKey, Viewer)> {
    let closed = Error::new(Code::TabNotFound, format!("the task {task} has no open {name}"));
    let Some(key) = session::find_terminal(core, task, name) else {
        return Err(closed.hint("`rove api send` starts its engine."));
    };
    let viewer = Viewer::of(core, &key.task).await;
    if room::is_asleep(core, &key) {
        // The start goes on if the viewer leaves, so that it is never half done.
        let task = key.task.clone();
        background::detach(async move { room::wake(core, &task).await }).await.describe("wake the engine")??;
    }
    let refusal = match core.host.session(&key).await? {
        Some(info) if info.stage() != pb::Stage::Ended => return Ok((key, viewer)),
        Some(info) if info.frozen => {
            Error::new(Code::TabRestored, format!("{name} has been frozen since its PTY host ended"))
        }
        _ => closed,
    };
    let id = key.task.as_str();
    Err(match key.tab.as_str().split_once("::") {
        Some((tab, leaf)) => {
            refusal.next(["api", "tab-split", "--task-id", id, "--tab", tab, "--action", "reset", "--leaf", leaf])
        }
        None => refusal.next(["api", "tab-revive", "--task-id", id, "--tab", key.tab.as_str()]),
    })
}

#[tonic::async_trait]
impl pb::terminal_server::Terminal for Server {
    type AttachStream = Replies<pb::TerminalOutput>;

    async fn attach(&self, request: Request<Streaming<pb::TerminalInput>>) -> Reply<Self::AttachStream> {
        self.admit(Class::Terminal).await?;
        let mut input = request.into_inner();
        let mut open = rpc::first_input(&mut input).await?;
        let task = self.core.store.task(&open.task_id)?;
        if open.tab_id.is_empty() {
            open.tab_id = TabId::first().to_string();
        }
        let (key, viewer) = open_terminal(self.core, &task.id, &open.tab_id).await?;
        (open.task_id, open.tab_id) = (key.task.to_string(), key.tab.to_string());
        open.lent.take_if(|_| self.origin != Origin::ThisMachine);
        let input = self.guard_input(Class::Terminal, input);
        let input = stream::iter([pb::TerminalInput { input: Some(Input::Open(open)) }]).chain(input);
        let output = self.core.host.terminal().attach(input).await?.into_inner();
        // The stream owns the viewer, which so counts until the stream is dropped.
        let output = output.map_err(Error::from).inspect(move |_| _ = &viewer);
        replies(self.guard(Class::Terminal, output))
    }
}
