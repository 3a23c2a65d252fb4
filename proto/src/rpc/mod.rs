//! gRPC between Rove's processes. Verbs travel as encoded bytes, so a hub can pass on what it need not understand.

mod client;
mod codec;
mod frame;
mod router;
mod server;
mod trace;

use prost::Message;
use sha2::{Digest, Sha256};
use tokio_stream::{Stream, StreamExt};
use tonic::Streaming;
use tonic::metadata::{MetadataMap, MetadataValue};

pub use client::{Answer, Dialled, call, channel, endpoint, open};
pub use codec::Verbatim;
pub use frame::Frame;
pub use router::Router;
pub use server::{Incoming, Outgoing, peer_pid, serve};
pub use trace::{as_step, fresh_step_id, record_machine, record_task, traced};

use crate::ids::RequestId;
use crate::table::Verb;
use crate::{Code, Error, Result, pb};

/// The size of the largest request.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;
/// A request, and what a daemon may add to it on the way.
pub const MAX_MESSAGE_BYTES: usize = MAX_REQUEST_BYTES + (1 << 20);

/// The line with which `rove node proxy` marks the end of a shell's greeting and the start of HTTP/2.
pub const PROXY_BANNER: &str = "rove-node-proxy ready\n";

// With the default windows, three unread streams stall every other call on their connection.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 64 << 20;
/// A caller's environment and an error's retry command both travel as metadata.
const MAX_METADATA_BYTES: u32 = 4 << 20;

const MACHINE: &str = "rove-machine";
const REQUEST_ID: &str = "rove-request-id";
const CALLER: &str = "rove-caller-bin";
const NOTICE: &str = "rove-notice-bin";
const SEQ: &str = "rove-seq";

/// What goes with a verb besides its flags.
#[derive(Debug, Clone, Default)]
pub struct Context {
    /// For a hub, the machine to run the call on. For a node, the hub's alias for it.
    pub machine: Option<String>,
    pub request_id: Option<RequestId>,
    pub caller: pb::Caller,
}

impl Context {
    fn read(metadata: &MetadataMap) -> Self {
        let text = |key| metadata.get(key).and_then(|value| value.to_str().ok());
        let caller = metadata.get_bin(CALLER).and_then(|value| pb::Caller::decode(value.to_bytes().ok()?).ok());
        Self {
            machine: text(MACHINE).map(str::to_owned),
            request_id: text(REQUEST_ID).map(RequestId::from),
            caller: caller.unwrap_or_default(),
        }
    }

    fn write(&self, metadata: &mut MetadataMap) -> Result<()> {
        let request_id = self.request_id.as_ref().map(RequestId::as_str);
        for (key, value) in [(MACHINE, self.machine.as_deref()), (REQUEST_ID, request_id)] {
            let Some(value) = value else { continue };
            let unfit = |_| Error::new(Code::BadFlag, format!("{value:?} is not printable ASCII"));
            metadata.insert(key, value.parse().map_err(unfit)?);
        }
        metadata.insert_bin(CALLER, MetadataValue::from_bytes(&self.caller.encode_to_vec()));
        Ok(())
    }
}

/// Decodes a verb's request or reply.
pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|cause| Error::internal(format!("malformed message: {cause}")))
}

/// The first input of an `Attach`.
pub async fn first_input(input: &mut Streaming<pb::TerminalInput>) -> Result<pb::OpenTerminal> {
    match input.message().await?.and_then(|first| first.input) {
        Some(pb::terminal_input::Input::Open(open)) => Ok(open),
        _ => Err(Error::new(Code::BadFlag, "an attach begins with `open`")),
    }
}

/// A caller's stream, for passing on. It ends where the caller's breaks.
pub fn until_error<T, E>(input: impl Stream<Item = Result<T, E>>) -> impl Stream<Item = T> {
    input.map_while(Result::ok)
}

/// Tells one request from another under the same id. Neither the caller nor any secret is part of it.
///
/// `scope` is whatever else makes the call what it is.
pub fn fingerprint(verb: &Verb, scope: &[u8], request: &[u8]) -> Vec<u8> {
    Sha256::digest([verb.path.as_bytes(), scope, &verb.without_secrets(request)].concat()).to_vec()
}

pub fn idempotency_conflict(id: &RequestId) -> Error {
    Error::new(Code::IdempotencyConflict, format!("the key {id} was already used for a different call"))
        .hint("Repeat that call exactly, or choose a new key.")
}

/// Marks an error as leaving it open whether a change was made, and says how to find out.
pub fn outcome_unknown(error: Error, id: &RequestId) -> Error {
    let advice = format!(
        "The change may have been made. Repeat the call with --idempotency-key {id}; it will not be made twice."
    );
    error.hint(advice).in_doubt().with(|error| error.idempotency_key = Some(id.to_string()))
}

/// Everything of a caller that may cross a link: where to reply, and nothing of its machine.
pub fn reply_address_only(caller: &pb::Caller) -> pb::Caller {
    pb::Caller {
        verified: caller.verified.clone(),
        notes: caller.notes.clone(),
        targets: caller.targets.clone(),
        identity_warning: caller.identity_warning.clone(),
        ..Default::default()
    }
}
