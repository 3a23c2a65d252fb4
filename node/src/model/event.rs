//! The entries of the event log.

use rove_proto::ids::{RoutineId, TaskId};
use rove_proto::pb::State;
use serde::{Deserialize, Serialize};

use super::QueueStepKind;
use super::tab::TabKey;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    /// A task was made or changed.
    TaskChanged { task: TaskId },
    /// A task was removed, with its tabs.
    TaskRemoved { task: TaskId },
    /// A tab was made, changed or removed.
    TabChanged { tab: TabKey },
    /// A tab's engine entered another state.
    StateChanged { tab: TabKey, state: State, at: i64 },
    /// Field notes were added, changed or removed.
    NotesChanged,
    /// A routine or one of its runs was made, changed or removed.
    RoutineChanged { routine: RoutineId },
    /// A repository's backlog changed.
    IssuesChanged { repo: String },
    /// A custom engine reported something that changes no state.
    EngineNoted { tab: TabKey, kind: String },
    /// A task has landed, or has come to wait for a person for the reason `note`.
    OutcomeReached { task: TaskId, state: State, at: i64, note: Option<String> },
    /// One of the queues has done something with a task.
    QueueStep { task: TaskId, kind: QueueStepKind, note: String },
}
