//! The entries of the event log.

use rove_proto::ids::{RoutineId, TaskId};
use rove_proto::pb::State;
use serde::{Deserialize, Serialize};

use super::tab::TabKey;

/// An entry of the event log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    TaskChanged {
        task: TaskId,
    },
    TaskRemoved {
        task: TaskId,
    },
    TabChanged {
        tab: TabKey,
    },
    StateChanged {
        tab: TabKey,
        state: State,
        at: i64,
    },
    NotesChanged,
    /// Also for its runs, and its removal.
    RoutineChanged {
        routine: RoutineId,
    },
    IssuesChanged {
        repo: String,
    },
    /// A custom engine told of something that changes no state.
    EngineNoted {
        tab: TabKey,
        kind: String,
    },
}
