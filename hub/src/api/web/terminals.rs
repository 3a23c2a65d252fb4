//! The terminals that one client of the bridge has attached to.

use base64::prelude::{BASE64_STANDARD, Engine};
use rove_proto::pb::terminal_input::Input;
use serde_json::Number;
use tokio::sync::mpsc::error::TrySendError;

use super::bridge::{push, reply};
use crate::api::json::arguments;
use crate::api::prelude::*;

const MAX_TERMINALS: usize = 64;
const MAX_WAITING_INPUTS: usize = 1_024;
const MAX_INPUT_BYTES: usize = 64 << 10;

pub(crate) struct Terminals {
    client: Client,
    open: BTreeMap<u64, Terminal>,
    last_id: u64,
    /// The client cannot type, and so cannot answer a program's queries.
    is_passive: bool,
}

struct Terminal {
    inputs: mpsc::Sender<pb::TerminalInput>,
    relay: AbortOnDropHandle<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Attach {
    task_id: String,
    tab_id: Option<String>,
    cols: Option<u16>,
    rows: Option<u16>,
}

fn size(cols: u16, rows: u16) -> Result<pb::Size> {
    let size = (cols > 0 && rows > 0).then(|| pb::Size { cols: cols.into(), rows: rows.into() });
    size.ok_or_else(|| Error::new(Code::BadArgs, "cols and rows go together, and are above 0"))
}

impl Terminals {
    pub(crate) fn new(client: Client, is_passive: bool) -> Self {
        Self { client, open: BTreeMap::new(), last_id: 0, is_passive }
    }

    /// Sends its own reply later, since a link may take a while to open.
    pub(crate) fn attach(&mut self, request: Number, args: Value) {
        self.open.retain(|_, terminal| !terminal.relay.is_finished());
        match self.first_input(args) {
            Err(refusal) => self.client.queue.push(reply(Some(&request), Err(refusal)), None),
            Ok(open) => {
                self.last_id += 1;
                let (inputs, waiting) = mpsc::channel(MAX_WAITING_INPUTS);
                let relay = tokio::spawn(relay(self.client.clone(), request, self.last_id, open, waiting));
                self.open.insert(self.last_id, Terminal { inputs, relay: AbortOnDropHandle::new(relay) });
            }
        }
    }

    fn first_input(&self, args: Value) -> Result<pb::OpenTerminal> {
        let Attach { task_id, tab_id, cols, rows } = arguments(args)?;
        if self.open.len() >= MAX_TERMINALS {
            let message = format!("a client has at most {MAX_TERMINALS} terminals; detach one");
            return Err(Error::new(Code::BadArgs, message));
        }
        let size = cols.or(rows).map(|_| size(cols.unwrap_or(0), rows.unwrap_or(0))).transpose()?;
        let tab_id = tab_id.unwrap_or_default();
        Ok(pb::OpenTerminal { task_id, tab_id, size, passive: self.is_passive, ..Default::default() })
    }

    pub(crate) fn input(&self, args: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Keys {
            term_id: u64,
            data: String,
        }
        let Keys { term_id, data } = arguments(args)?;
        let keys = BASE64_STANDARD.decode(data).ok().filter(|keys| keys.len() <= MAX_INPUT_BYTES);
        let unfit = || Error::new(Code::BadArgs, format!("data is the base64 of up to {MAX_INPUT_BYTES} bytes"));
        self.send(term_id, Input::Keys(keys.ok_or_else(unfit)?))
    }

    pub(crate) fn resize(&self, args: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Resize {
            term_id: u64,
            cols: u16,
            rows: u16,
        }
        let Resize { term_id, cols, rows } = arguments(args)?;
        self.send(term_id, Input::Resize(size(cols, rows)?))
    }

    pub(crate) fn detach(&mut self, args: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Detach {
            term_id: u64,
        }
        let Detach { term_id } = arguments(args)?;
        self.open.remove(&term_id).map(|_| json!({})).ok_or_else(|| not_attached(term_id))
    }

    fn send(&self, id: u64, input: Input) -> Result<Value> {
        let terminal = self.open.get(&id).filter(|terminal| !terminal.relay.is_finished());
        match terminal.map(|terminal| terminal.inputs.try_send(pb::TerminalInput { input: Some(input) })) {
            Some(Ok(())) => Ok(json!({})),
            Some(Err(TrySendError::Full(_))) => {
                Err(Error::new(Code::TaskBusy, "the terminal has yet to take earlier input"))
            }
            Some(Err(TrySendError::Closed(_))) | None => Err(not_attached(id)),
        }
    }
}

fn not_attached(id: u64) -> Error {
    Error::new(Code::BadArgs, format!("no terminal with the termId {id} is attached"))
}

async fn relay(
    client: Client,
    request: Number,
    id: u64,
    open: pb::OpenTerminal,
    inputs: mpsc::Receiver<pb::TerminalInput>,
) {
    let Client { hub, queue, .. } = client;
    let mut output = match crate::api::terminal::attach(hub, open, ReceiverStream::new(inputs)).await {
        Ok(output) => output,
        Err(refusal) => return queue.push(reply(Some(&request), Err(refusal)), None),
    };
    queue.push(reply(Some(&request), Ok(json!({"termId": id}))), None);
    let ending = loop {
        // The PTY host repaints a viewer that has fallen behind, so a slow one need not be dropped.
        queue.until_roomy().await;
        match output.message().await {
            Ok(Some(more)) => {
                let mut data = json!({"termId": id, "data": BASE64_STANDARD.encode(more.data)});
                if let Some(size) = more.size {
                    (data["cols"], data["rows"]) = (size.cols.into(), size.rows.into());
                }
                queue.push(push("term.data", data), None);
            }
            Ok(None) => break json!({"termId": id}),
            Err(status) => break json!({"termId": id, "error": value(&*Error::from(status))}),
        }
    };
    queue.push(push("term.exit", ending), None);
}
