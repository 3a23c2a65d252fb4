//! The WebSocket bridge, which shows the whole fleet.

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket};
use axum::response::Response;
use futures_util::{SinkExt, future};
use rove_proto::json::{Outcome, value};
use rove_proto::{API_VERSION, VERSION};
use rove_runtime::daemon;
use serde_json::Number;
use tokio_stream::StreamMap;

use super::front_end::WebFrontEnd;
use super::role::Role;
use super::terminals::Terminals;
use super::{WebState, access, static_files};
use crate::api::json::channels::{self, ENGINE_STATE, Event, EventSource};
use crate::api::json::{Invoke, Invoked, MAX_FRAME_BYTES, Peer, call, id_of, parse};
use crate::api::prelude::*;

const PROTOCOL: u32 = 1;
const TASKS: &str = "tasks";

pub(super) async fn upgrade(
    State(state): State<WebState>,
    uri: Uri,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    if !headers.contains_key(header::UPGRADE) {
        return static_files::file(uri).await;
    }
    match (access::check(&state.tokens, &uri, &headers), upgrade) {
        (Err(refusal), _) => refusal.into_response(),
        (_, Err(refusal)) => refusal.into_response(),
        (Ok(role), Ok(upgrade)) => {
            let (client, closed) = (Client::new(state.hub), state.closed.clone());
            let front_end = WebFrontEnd::new(client.clone(), access::is_local(state.peer, &headers));
            let terminals = Terminals::new(client.clone(), !role.may_write());
            let session = BridgeSession { state, role, client, terminals, front_end, subscription: None };
            let upgrade =
                upgrade.protocols(["rove.v1"]).max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES);
            upgrade.on_upgrade(async move |socket| _ = closed.run_until_cancelled(serve_client(session, socket)).await)
        }
    }
}

async fn serve_client(mut session: BridgeSession, socket: WebSocket) {
    let (client, (output, mut input)) = (session.client.clone(), socket.split());
    let read = async {
        while let Some(Ok(message)) = input.next().await {
            match message {
                Message::Text(text) => session.take(text.into()).await,
                Message::Binary(_) => session.refuse_frame(None, "frames are text"),
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => {}
            }
        }
        false
    };
    client.serve_client(read, output.with(|frame: String| future::ok::<_, axum::Error>(Message::text(frame)))).await;
}

struct BridgeSession {
    state: WebState,
    client: Client,
    role: Role,
    terminals: Terminals,
    front_end: WebFrontEnd,
    subscription: Option<AbortOnDropHandle<()>>,
}

impl BridgeSession {
    async fn take(&mut self, frame: Bytes) {
        let read = |frame: &[u8]| serde_json::from_slice::<Value>(frame).map_err(|cause| (id_of(frame), cause));
        let mut frame = match parse(frame, read).await {
            Ok(Ok(frame)) => frame,
            Ok(Err((id, why))) => return self.refuse_frame(id.as_number(), &format!("this frame is not JSON: {why}")),
            Err(cause) => return self.refuse_frame(None, &cause.message),
        };
        let mut args = frame.get_mut("args").map(Value::take).unwrap_or_default();
        let id = frame["id"].as_number().filter(|id| !id.is_f64()).cloned();
        let Some((id, op)) = id.clone().zip(frame["op"].as_str()) else {
            return self.refuse_frame(id.as_ref(), "a request has a whole number as its `id`, and an `op`");
        };
        if let Err(refusal) = self.role.admit(op, &mut args) {
            return self.client.queue.push(reply(Some(&id), Err(refusal)), None);
        }
        let hub = self.state.hub;
        let outcome = match op {
            "api.invoke" => return self.client.answer_later(invoke(self.state.clone(), self.role, id, args)).await,
            "term.attach" => return self.terminals.attach(id, args),
            "term.input" => self.terminals.input(args),
            "term.resize" => self.terminals.resize(args),
            "term.detach" => self.terminals.detach(args),
            "fleet.subscribe" => self.front_end.subscribe(args),
            "ui.viewing" => self.front_end.viewing(args),
            "hello" => Ok(json!({
                "protocol": PROTOCOL,
                "apiVersion": API_VERSION,
                "roveVersion": VERSION,
                "host": daemon::hostname(),
                "peer": self.state.peer.to_string(),
                "mayWrite": self.role.may_write(),
            })),
            "tasks.list" => tasks(hub).await,
            "tasks.subscribe" => tasks(hub).await.inspect(|_| {
                self.subscription = Some(AbortOnDropHandle::new(tokio::spawn(follow_fleet(self.client.clone()))));
            }),
            _ => Err(Error::new(Code::UnknownOp, format!("the bridge has no op {op:.100?}"))),
        };
        self.client.queue.push(reply(Some(&id), outcome), None);
    }

    fn refuse_frame(&self, id: Option<&Number>, why: &str) {
        self.client.queue.push(reply(id, Err(Error::new(Code::BadFrame, why))), None);
    }
}

#[derive(Serialize)]
struct Reply<'a, T> {
    id: Option<&'a Number>,
    ok: bool,
    #[serde(flatten)]
    outcome: Outcome<T>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notices: &'a [String],
}

fn encode(id: Option<&Number>, outcome: Outcome<impl Serialize>, notices: &[String]) -> String {
    serde_json::to_string(&Reply { id, ok: outcome.is_ok(), outcome, notices }).unwrap_or_default()
}

pub(crate) fn reply(id: Option<&Number>, outcome: Result<Value>) -> String {
    encode(id, outcome.map_or_else(|error| Outcome::Error(value(&*error)), Outcome::Result), &[])
}

pub(crate) fn push(event: &str, data: Value) -> String {
    format!(r#"{{"event":{},"data":{data}}}"#, Value::from(event))
}

async fn invoke(state: WebState, role: Role, id: Number, args: Value) -> String {
    let invocation = Invoke::read(args).await;
    // This is logged before the call, so that a call which takes the hub down is logged too.
    if let Some(destructive) = invocation.as_ref().ok().filter(|invocation| invocation.verb.destructive) {
        state.log(describe(destructive));
    }
    let peer = if role == Role::Owner { Peer::Unknown } else { Peer::Known };
    let invoked = Invoked::of(state.hub, invocation, peer).await;
    encode(Some(&id), invoked.outcome(), &invoked.notices)
}

/// Writes a call as a command line, on one line.
fn describe(Invocation { verb, request, machine, .. }: &Invocation) -> String {
    let flags = verb.command(request).unwrap_or_default().into_iter().skip(2);
    let machine = machine.iter().flat_map(|machine| ["--machine".to_owned(), machine.clone()]);
    flags.chain(machine).fold(verb.name.to_owned(), |line, word| format!("{line} {}", word.escape_debug()))
}

/// The result of `list`.
async fn tasks(hub: &'static Hub) -> Result<Value> {
    let list = Invocation::of(&pb::ListRequest::default());
    Ok(json!(list.result(&call(hub, &list, None, Peer::Known).await?.reply)))
}

async fn follow_fleet(Client { hub, queue, .. }: Client) {
    let mut lists = channels::snapshots(hub, TASKS, |hub| async move { tasks(hub).await.ok() });
    let (mut links, mut ui_states) = (Vec::<Arc<Link>>::new(), StreamMap::<String, EventSource>::new());
    loop {
        let events = tokio::select! {
            Some(events) = lists.next() => {
                let now = hub.fleet.machines().await;
                let is_among = |all: &[Arc<Link>], link: &Arc<Link>| all.iter().any(|other| Arc::ptr_eq(other, link));
                links.iter().filter(|link| !is_among(&now, link)).for_each(|gone| drop(ui_states.remove(&gone.alias)));
                for new in now.iter().filter(|link| !is_among(&links, link)) {
                    ui_states.insert(new.alias.clone(), channels::ui_state(new.clone()));
                }
                links = now;
                events
            }
            Some((_, events)) = ui_states.next() => events,
        };
        for Event { channel, payload, is_snapshot } in
            events.into_iter().filter(|it| [TASKS, ENGINE_STATE].contains(&it.channel))
        {
            queue.push(push(channel, payload), is_snapshot.then_some(channel));
        }
    }
}
