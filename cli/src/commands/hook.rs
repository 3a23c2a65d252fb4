//! `rove hook`: passes an engine's hook event to the PTY host, which keeps it even while the node is down.
//!
//! An engine waits for its hook, shows it to the model, and may stop on its exit code. So this is quick, prints
//! nothing, starts nothing and exits 0, whatever happens.

use std::env;
use std::io::{BufReader, Read, stdin};

use rove_proto::pb::desk_client::DeskClient;
use rove_proto::pb::pty_host_client::PtyHostClient;
use rove_runtime::daemon::{Daemon, is_in_sandbox};
use rove_runtime::prelude::*;

use crate::support::output::Exit;

const TIMEOUT: Duration = Duration::from_secs(2);
/// From a sandbox the event goes through the node. A long wait costs nothing, since the engine cannot reach
/// its model while the node is down.
const SANDBOX_TIMEOUT: Duration = Duration::from_secs(25);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_EVENT_BYTES: u64 = 64 << 20;
const MAX_LIST_BYTES: usize = 4 << 10;
const MAX_TEXT_BYTES: usize = 1024;

pub(crate) async fn run() -> Exit {
    let _ = timeout(if is_in_sandbox() { SANDBOX_TIMEOUT } else { TIMEOUT }, pass_on()).await;
    Exit::Success
}

async fn pass_on() -> Option<()> {
    let read = tokio::task::spawn_blocking(|| serde_json::from_reader(BufReader::new(stdin().take(MAX_EVENT_BYTES))));
    let payload = summary(read.await.ok()?.ok()?).to_string();
    let key = ids::session_key(env::var("ROVE_TASK_ID").ok()?, env::var("ROVE_TAB_ID").ok()?);
    let (home, request) = (Home::from_env().ok()?, pb::HookRequest { key, payload, sender_pid: None });
    if !is_in_sandbox() {
        return PtyHostClient::new(Daemon::PtyHost.lazy_channel(&home)).hook(request).await.ok().map(drop);
    }
    let mut desk = DeskClient::new(Daemon::Hub.lazy_channel(&home));
    while desk.hook(request.clone()).await.is_err_and(|status| Error::carried_by(&status).is_none()) {
        sleep(RETRY_PAUSE).await;
    }
    Some(())
}

/// An event can hold a whole prompt or a tool's whole output. Its state is in the short fields at its top.
fn summary(mut event: Map<String, Value>) -> Value {
    event.retain(|_, value| !value.is_object());
    for value in event.values_mut() {
        if let Value::String(text) = value {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
    }
    // A short list is kept too, such as that of the jobs which go on in the background.
    let mut room = MAX_LIST_BYTES;
    let mut fits = |list: &Value| room.checked_sub(list.to_string().len()).inspect(|left| room = *left).is_some();
    event.retain(|_, value| !value.is_array() || fits(value));
    event.into()
}
