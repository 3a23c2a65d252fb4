//! The JSON socket, which shows this machine alone unless a call names another.

pub(crate) mod frames;

use std::sync::atomic::Ordering;

use futures_util::stream::select_all;
use rove_proto::table::Call;
use rove_proto::{API_VERSION, VERSION};
use rove_runtime::daemon;
use tokio::net::unix::OwnedReadHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::codec::{FramedRead, FramedWrite};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::frames::{ParsedLine, RequestHead};
use crate::api::json::channels::{self, ACTIVE_TASK, Event, OF_UI_STATE, TASKS};
use crate::api::json::{Invoke, Invoked, Peer, arguments, parse};
use crate::api::prelude::*;
use crate::fleet::LOCAL;
use crate::verbs::coverage::others_left_out;

const PROTOCOL: u32 = 5;
const OLDEST_PROTOCOL: u32 = 2;
const AFTER_FAILURE: Duration = Duration::from_millis(100);

fn all_channels() -> Vec<&'static str> {
    [TASKS, ACTIVE_TASK].into_iter().chain(OF_UI_STATE).collect()
}

pub(crate) async fn serve(hub: &'static Hub, listener: UnixListener, clients: &TaskTracker) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(clients.spawn(serve_client(Client::new(hub), stream))),
            // Accepting fails when the hub has no descriptor to spare, for example.
            Err(_) => sleep(AFTER_FAILURE).await,
        }
    }
}

async fn serve_client(client: Client, stream: UnixStream) {
    let peer_pid = stream.peer_cred().ok().and_then(|peer| peer.pid()).map_or(0, i32::cast_unsigned);
    let (input, output) = stream.into_split();
    let mut session = SocketSession { client: client.clone(), peer_pid, id: ids::fresh(), subscription: None };
    let read = async {
        let ended = client.hub.stopping.run_until_cancelled(session.read(input)).await;
        if ended.is_none() && session.subscription.is_some() {
            client.queue.push(frames::event("daemon.stopping", json!({})), None);
        }
        ended.is_none_or(|ended| ended.is_ok())
    };
    client.serve_client(read, FramedWrite::new(output, frames::codec())).await;
}

struct SocketSession {
    client: Client,
    peer_pid: u32,
    id: String,
    subscription: Option<AbortOnDropHandle<()>>,
}

impl SocketSession {
    /// Fails at a frame that is too large, which gets no response.
    async fn read(&mut self, input: OwnedReadHalf) -> Result<()> {
        let mut lines = FramedRead::new(input, frames::codec());
        while let Some(line) = lines.next().await {
            self.take(parse(line.map_err(Error::internal)?, frames::read).await?).await;
        }
        Ok(())
    }

    async fn take(&mut self, line: ParsedLine) {
        let (head, payload) = match line {
            ParsedLine::Blank => return,
            ParsedLine::Unreadable(response) => return self.client.queue.push(response, None),
            ParsedLine::Request(head, payload) => (head, payload),
        };
        let hub = self.client.hub;
        let outcome = match head.name.as_deref().unwrap_or_default() {
            "api.invoke" => return self.client.answer_later(invoke(hub, self.peer_pid, head, payload)).await,
            "hello" => self.hello(payload).await,
            "subscribe" => self.subscribe(payload).await,
            "task.list" => tasks(hub).await,
            "daemon.status" => Ok(value(&hub.status().await)),
            "daemon.stop" => {
                self.client.queue.push(head.success(json!({}), &[]), None);
                hub.stops_node.store(true, Ordering::Relaxed);
                return hub.stopping.cancel();
            }
            other => {
                let unknown = json!({"message": format!("unknown daemon request: {other}")});
                return self.client.queue.push(head.failure(unknown), None);
            }
        };
        let response = outcome.map_or_else(|error| head.refusal(&error), |payload| head.success(payload, &[]));
        self.client.queue.push(response, None);
    }

    async fn hello(&self, payload: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Hello {
            protocol_version: Option<u32>,
            min_protocol_version: Option<u32>,
        }
        let (hub, theirs) = (self.client.hub, arguments::<Hello>(payload)?);
        if theirs.protocol_version.is_some_and(|it| it < OLDEST_PROTOCOL)
            || theirs.min_protocol_version > Some(PROTOCOL)
        {
            let message = format!("this daemon speaks the protocols {OLDEST_PROTOCOL} to {PROTOCOL}");
            return Err(Error::new(Code::DaemonVersionSkew, message));
        }
        Ok(json!({
            "protocolVersion": PROTOCOL,
            "minProtocolVersion": OLDEST_PROTOCOL,
            "roveVersion": VERSION,
            "capabilities": all_channels(),
            "apiVersion": API_VERSION,
            "daemonPid": std::process::id(),
            "clientId": self.id,
            "homeDir": hub.fleet.home.root().to_string_lossy(),
            "hostname": daemon::hostname(),
            "tasks": tasks(hub).await?["tasks"].take(),
        }))
    }

    /// Sends how each channel stands, and from then on its changes. It takes the place of any earlier subscription.
    async fn subscribe(&mut self, payload: Value) -> Result<Value> {
        #[derive(Deserialize)]
        struct Subscribe {
            channels: Option<Vec<String>>,
        }
        let (hub, asked) = (self.client.hub, arguments::<Subscribe>(payload)?.channels);
        hub.fleet.local().connect().await?;
        let mut wanted = all_channels();
        wanted.retain(|channel| asked.as_ref().is_none_or(|asked| asked.iter().any(|it| it == channel)));
        let active_task =
            |hub: &'static Hub| async move { Some(json!({"taskId": hub.fleet.active_task().await.ok()?})) };
        let task_list = |hub| async move { tasks(hub).await.ok() };
        let sources = [
            wanted.contains(&TASKS).then(|| channels::snapshots(hub, TASKS, task_list)),
            wanted.contains(&ACTIVE_TASK).then(|| channels::snapshots(hub, ACTIVE_TASK, active_task)),
            OF_UI_STATE.iter().any(|it| wanted.contains(it)).then(|| channels::ui_state(hub.fleet.local().clone())),
        ];
        let queue = self.client.queue.clone();
        let send = move |events: Vec<Event>| {
            for Event { channel, payload, is_snapshot } in events.into_iter().filter(|it| wanted.contains(&it.channel))
            {
                queue.push(frames::event(channel, payload), is_snapshot.then_some(channel));
            }
        };
        self.subscription = None;
        let mut sources: Vec<_> = sources.into_iter().flatten().collect();
        for source in &mut sources {
            for event in source.next().await.unwrap_or_default() {
                // Together these events may be more than a client is allowed to fall behind by.
                self.client.queue.until_idle().await;
                send(vec![event]);
            }
        }
        let follow = select_all(sources).map(send).collect::<()>();
        self.subscription = Some(AbortOnDropHandle::new(tokio::spawn(follow)));
        Ok(json!({}))
    }
}

async fn invoke(hub: &'static Hub, peer_pid: u32, head: RequestHead, payload: Value) -> String {
    let mut invocation = Invoke::read(payload).await;
    let mut left_out = None;
    if let Ok(list) = &mut invocation
        && list.verb.name == pb::ListRequest::verb().name
        && list.machine.is_none()
    {
        list.machine = Some(LOCAL.to_owned());
        left_out = others_left_out(hub.fleet).await;
    }
    let mut invoked = Invoked::of(hub, invocation, Peer::Process(peer_pid)).await;
    invoked.notices.extend(left_out);
    head.success(invoked.outcome().enveloped(), &invoked.notices)
}

/// Lists this machine's tasks, archived ones included.
async fn tasks(hub: &'static Hub) -> Result<Value> {
    hub.fleet.local().connect().await?;
    Ok(json!({"tasks": hub.fleet.local().tasks().iter().map(value).collect::<Value>()}))
}
