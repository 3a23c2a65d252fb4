//! What a task's record says of its moves between machines.

use rove_engines::Protocol;
use rove_proto::ids::{MoveId, NodeId, TaskId};
use rove_proto::{Code, Error, Result, pb};
use serde::{Deserialize, Serialize};

use super::{Address, Task};

/// What a task's record says of its moves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MoveHistory {
    /// How many times it has changed machines.
    pub epoch: u32,
    pub moving: Option<Moving>,
    /// The ignored files that its last move did not bring.
    pub left_behind: Vec<String>,
    /// Its workers that a move has parted it from, which it writes to through the outbox.
    pub distant_workers: Vec<Address>,
    /// Where its engine kept its own files on each machine that it has left.
    pub engine_homes: Vec<(NodeId, Protocol, std::path::PathBuf)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Moving {
    pub id: MoveId,
    /// The task that the move was asked for.
    pub leader: TaskId,
    pub to: NodeId,
    pub committed: bool,
}

impl MoveHistory {
    pub(crate) fn add_distant_worker(&mut self, worker: Address) {
        /// Past this, the oldest is forgotten.
        const KEPT: usize = 500;
        self.distant_workers.retain(|known| known.tab.task != worker.tab.task);
        self.distant_workers.push(worker);
        self.distant_workers.drain(..self.distant_workers.len().saturating_sub(KEPT));
    }
}

impl Task {
    pub(crate) fn refuse_if_moving(&self) -> Result<()> {
        let Some(Moving { leader, .. }) = &self.move_history.moving else { return Ok(()) };
        Err(Error::new(Code::TaskMoving, format!("the task {} is on its way to another machine", self.id))
            .task(&self.id)
            .hint(format!("Try again in a moment. If the move of {leader} was cut short, repeating it finishes it.")))
    }
}

impl From<&Moving> for pb::Moving {
    fn from(Moving { id, leader, to, committed }: &Moving) -> Self {
        Self { id: id.to_string(), task_id: leader.to_string(), to_node: to.to_string(), committed: *committed }
    }
}
