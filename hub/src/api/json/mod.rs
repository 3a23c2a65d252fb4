//! The JSON socket and the WebSocket bridge. Both only turn frames into calls of the verb table, and back.

pub(crate) mod channels;
pub(crate) mod client;
pub(crate) mod send_queue;

use prost::Message;
use rove_proto::json::{Json, Outcome};
use rove_proto::rpc::{Answer, Context, Incoming, Outgoing};
use rove_proto::schema;
use rove_proto::table::Shaped;

use crate::api::prelude::*;

/// The largest request, without its newline.
pub(crate) const MAX_FRAME_BYTES: usize = 8 << 20;
/// A frame larger than this is parsed on a blocking thread.
const SMALL_FRAME_BYTES: usize = 64 << 10;

pub(crate) async fn parse<T: Send + 'static>(frame: Bytes, read: fn(&[u8]) -> T) -> Result<T> {
    if frame.len() <= SMALL_FRAME_BYTES { Ok(read(&frame)) } else { blocking(move || Ok(read(&frame))).await }
}

/// The id of a frame that does not parse as a whole, such as one with half a surrogate pair in a string.
pub(crate) fn id_of(frame: &[u8]) -> Value {
    #[derive(Deserialize)]
    struct Frame {
        id: Value,
    }
    serde_json::from_slice::<Frame>(frame).map_or(Value::Null, |frame| frame.id)
}

pub(crate) fn arguments<T: DeserializeOwned>(given: Value) -> Result<T> {
    match given {
        Value::Null => arguments(Map::new().into()),
        Value::Object(_) => serde_json::from_value(given).map_err(|cause| Error::new(Code::BadArgs, cause.to_string())),
        _ => Err(Error::new(Code::BadArgs, "the arguments are not a JSON object")),
    }
}

/// The arguments of `api.invoke`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Invoke {
    verb: Option<String>,
    params: Option<Map<String, Value>>,
    machine: Option<String>,
    /// The original Rove's hubs send `forwarded` and `from`.
    forwarded: Option<bool>,
    from: Option<Value>,
}

impl Invoke {
    pub(crate) async fn read(given: Value) -> Result<Invocation> {
        let Self { verb, params, machine, forwarded, from } = arguments(given)?;
        if forwarded == Some(true) || from.is_some() {
            let message = "this socket takes no call that another machine has forwarded";
            return Err(Error::new(Code::Unsupported, message).hint("Run this Rove there too, and `rove machine add`."));
        }
        let missing = || Error::new(Code::MissingVerb, "api.invoke needs a verb").next(["api", "schema"]);
        let (verb, mut params) = (schema::find_verb(&verb.ok_or_else(missing)?)?, params.unwrap_or_default());
        params.extend(machine.map(|machine| ("machine".to_owned(), machine.into())));
        Invocation::of_params(verb, params).await
    }
}

/// What is known of who made a call. Only a person's `@path` attaches a file.
#[derive(Clone, Copy)]
pub(crate) enum Peer {
    /// The hub itself, or a person at the dashboard.
    Known,
    /// The node can tell whether Rove has started it.
    Process(u32),
    /// Any program that has read the bridge's token.
    Unknown,
}

/// A call that has ended.
pub(crate) struct Invoked {
    /// The reply or the error, encoded.
    ending: Result<(Invocation, Bytes), Vec<u8>>,
    /// What the command line would print on stderr.
    pub(crate) notices: Vec<String>,
}

impl Invoked {
    pub(crate) async fn of(hub: &'static Hub, invocation: Result<Invocation>, peer: Peer) -> Self {
        let answered = async {
            let invocation = invocation?;
            call(hub, &invocation, None, peer).await.map(|answer| (invocation, answer))
        };
        match answered.await {
            Ok((invocation, Answer { reply, notices, .. })) => Self { ending: Ok((invocation, reply)), notices },
            Err(error) => Self { ending: Err(error.encode_to_vec()), notices: error.notices.clone() },
        }
    }

    pub(crate) fn outcome(&self) -> Outcome<Json<'_>> {
        match &self.ending {
            Ok((invocation, reply)) => Outcome::Result(invocation.result(reply)),
            Err(error) => Outcome::Error(Json::new(pb::Error::shape(), error)),
        }
    }
}

/// The call carries no task, folder or variables of its caller.
pub(crate) async fn call(
    hub: &'static Hub,
    invocation: &Invocation,
    member: Option<Member>,
    peer: Peer,
) -> Result<Answer> {
    let id = invocation.idempotency_key.clone().unwrap_or_else(ids::fresh);
    let doubt = matches!(peer, Peer::Unknown).then(|| "the bridge cannot tell a person from a task".to_owned());
    let caller = pb::Caller { identity_warning: doubt, ..Default::default() };
    let context = Context { machine: invocation.machine.clone(), request_id: Some(id.clone()), caller };
    let peer_pid = if let Peer::Process(pid) = peer { pid } else { 0 };
    let incoming = Incoming { verb: invocation.verb, request: invocation.request.clone(), context, peer_pid };
    // The future is boxed, since it is too large for the stack.
    match timeout(invocation.deadline(), Box::pin(hub.answer(incoming, member))).await {
        Ok(Ok(Outgoing::One(answer))) => Ok(answer),
        Ok(Ok(Outgoing::Stream(_))) => Err(Error::new(Code::CliOnlyVerb, "the verb streams")),
        Ok(Err(refusal)) => Err(refusal),
        Err(_) => Err(invocation.timed_out(invocation.deadline(), &id)),
    }
}
