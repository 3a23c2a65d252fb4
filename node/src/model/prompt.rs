//! Prompts for an engine, and messages for a task on another machine.

use rove_engines::Author;
use rove_proto::ids::{DeliveryId, QueueId};
use rove_proto::pb::OutboxKind;
use rove_runtime::prelude::*;

use super::supervision::DeliverySource;
use super::{Address, TabKey, Task};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Prompt {
    /// The PTY host pastes each id once.
    pub id: String,
    pub text: String,
    #[serde(default)]
    pub author: Author,
    /// The prompt waits until the terminal is in raw mode, however long that takes.
    pub needs_raw_mode: bool,
    /// The prompt is not pasted during a turn.
    pub waits_for_rest: bool,
    pub cover: PromptWrapper,
}

/// The text that is added around a prompt when it is pasted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct PromptWrapper {
    /// Puts the undelivered answers to the tab's gates before the text.
    pub carries_answers: bool,
    /// Puts a line that asks for a report after the text.
    #[serde(rename = "summons")]
    pub report_request: Option<DeliverySource>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HeldPrompt {
    #[serde(flatten)]
    pub prompt: Prompt,
    /// The generation of the run that the prompt may already have been pasted into.
    pub tried_in: Option<String>,
    /// Set if the prompt waits for a turn to end, and not only for the engine to read input.
    pub queue_id: Option<QueueId>,
    pub at: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OutboxMessage {
    pub from: Address,
    pub to: Address,
    pub text: String,
    pub kind: OutboxKind,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    /// Unlike the row's number, this id is not used again after the store is restored from a backup.
    #[serde(default)]
    pub id: String,
    #[serde(flatten)]
    pub message: OutboxMessage,
}

impl Prompt {
    /// A prompt with no wrapper. It counts as an agent's text unless [`Self::by`] names a person.
    pub(crate) fn plain(id: impl ToString, text: String) -> Self {
        Self { id: id.to_string(), text, ..Self::default() }
    }

    pub(crate) fn by(self, author: Author) -> Self {
        Self { author, ..self }
    }

    /// Wraps the prompt as `send` does.
    pub(crate) fn sent_to(self, task: &Task, expects_report: bool) -> Self {
        let report_request = (expects_report || task.requires_reports).then_some(DeliverySource::Send);
        Self { cover: PromptWrapper { carries_answers: true, report_request }, ..self }
    }

    pub(crate) fn delivery_id(&self, task: &TaskId) -> Option<DeliveryId> {
        self.cover.report_request.map(|_| ids::handle('d', task, &self.id))
    }
}

impl HeldPrompt {
    pub(crate) fn new(prompt: Prompt, queue_id: Option<QueueId>) -> Self {
        Self { prompt, tried_in: None, queue_id, at: time::now() }
    }
}

/// The header that tells an agent who is writing and how to answer.
pub(crate) fn peer_header(Address { tab: TabKey { task, tab }, .. }: &Address) -> String {
    format!("[ROVE PEER] from task {task} (to reply: rove api send --task-id {task} --tab {tab} --prompt TEXT)\n\n")
}

/// The text of a prompt without the header that names the task or routine that sent it.
pub(crate) fn without_header(text: &str) -> &str {
    let rest = text.strip_prefix("[ROVE PEER] ").or(text.strip_prefix("[ROVE ROUTINE] "));
    rest.and_then(|rest| rest.split_once("\n\n")).map_or(text, |(_, message)| message)
}
