//! State that is kept only in memory, and is lost when the node stops.

use rove_git::worktree::pending::PendingCheckpoint;
use rove_proto::newest_notes;
use rove_runtime::prelude::*;
use tokio::sync::{oneshot, watch};

use super::recently_deleted::RecentlyDeleted;
use crate::model::TabKey;

#[derive(Default)]
pub(crate) struct Memory {
    pub shared_notes: SharedNotes,
    pub recently_deleted: RecentlyDeleted,
    pub outbox: OutboxWaiters,
    /// The turns whose files have been copied but whose checkpoint is not stored yet, oldest first.
    pub unstored_turns: Mutex<VecDeque<UnstoredTurn>>,
}

/// Field notes from other machines, by the hub that passed them on. A hub sends them again whenever it links.
#[derive(Default)]
pub(crate) struct SharedNotes(Mutex<HashMap<String, Vec<pb::FieldNote>>>);

impl SharedNotes {
    pub(crate) fn replace(&self, shared: pb::SharedNotes) {
        self.0.lock().insert(shared.hub, shared.notes);
    }

    pub(crate) fn about(&self, repo_id: Option<&str>) -> Vec<pb::FieldNote> {
        let is_about = |note: &&pb::FieldNote| repo_id.is_some() && note.repo_id.as_deref() == repo_id;
        newest_notes(self.0.lock().values().flatten().filter(is_about).cloned())
    }
}

pub(crate) struct UnstoredTurn {
    pub turn: EndedTurn,
    /// `None` if the turn gets no checkpoint, or its checkpoint is being stored.
    pub files: Option<Result<PendingCheckpoint>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EndedTurn {
    pub owner: TaskId,
    pub tab: TabKey,
    pub ended_at: Option<i64>,
    /// The next turn began before the files had been copied.
    pub is_overlapped: bool,
}

#[derive(Default)]
pub(crate) struct OutboxWaiters {
    /// The senders that still wait for a receipt, by the number of their message.
    pub waiting: Mutex<HashMap<u64, oneshot::Sender<Result<pb::SendReply>>>>,
    pub changed: watch::Sender<()>,
}
