//! Text on its way to an engine.

use rove_engines::Author;
use rove_proto::ids::{self, DeliveryId, QueueId, TaskId};
use rove_proto::pb::OutboxKind;
use rove_proto::time;
use serde::{Deserialize, Serialize};

use super::supervision::Source;
use super::{Address, TabKey, Task};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Prompt {
    /// The PTY host pastes each id once.
    pub id: String,
    pub text: String,
    #[serde(default)]
    pub author: Author,
    /// Wait for a raw terminal, however long that takes.
    pub needs_raw_mode: bool,
    /// Do not go in while a turn is under way.
    pub waits_for_rest: bool,
    pub cover: PromptWrapper,
}

/// What is put around a prompt's text at the moment that it goes in.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct PromptWrapper {
    /// In front: the answers to gates that the tab is owed.
    pub carries_answers: bool,
    /// Behind: the line that asks for a report.
    #[serde(rename = "summons")]
    pub report_request: Option<Source>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HeldPrompt {
    #[serde(flatten)]
    pub prompt: Prompt,
    /// The run that it may already have been pasted into.
    pub tried_in: Option<String>,
    /// Set for one that waits for a turn to end, and not just for the engine to read.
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

/// A letter in the outbox.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    /// Its number comes round again when the store is put back from a backup, and this does not.
    #[serde(default)]
    pub id: String,
    #[serde(flatten)]
    pub message: OutboxMessage,
}

impl Prompt {
    /// Text with nothing around it, and not a person's own unless [`Self::by`] says so.
    pub(crate) fn plain(id: impl ToString, text: String) -> Self {
        Self { id: id.to_string(), text, ..Self::default() }
    }

    pub(crate) fn by(self, author: Author) -> Self {
        Self { author, ..self }
    }

    /// As a `send` to that task.
    pub(crate) fn sent_to(self, task: &Task, expects_report: bool) -> Self {
        let report_request = (expects_report || task.requires_reports).then_some(Source::Send);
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

/// The line, and the blank one, that tell an agent who is writing and how to answer.
pub(crate) fn peer_header(Address { tab: TabKey { task, tab }, .. }: &Address) -> String {
    format!("[ROVE PEER] from task {task} (to reply: rove api send --task-id {task} --tab {tab} --prompt TEXT)\n\n")
}

/// A prompt less the line that says which task or routine it is from.
pub(crate) fn without_header(text: &str) -> &str {
    let rest = text.strip_prefix("[ROVE PEER] ").or(text.strip_prefix("[ROVE ROUTINE] "));
    rest.and_then(|rest| rest.split_once("\n\n")).map_or(text, |(_, message)| message)
}
