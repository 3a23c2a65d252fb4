//! A node's part in moving a task to another machine.
//!
//! The source decides: it either commits or aborts, once, in its own store. A hub activates the target only after the
//! first and discards its copy only after the second, and the source keeps its files until the target is active.

mod arrival;
mod berths;
mod departure;
mod engines;
mod manifest;
mod parcels;
mod party;
mod service;

use rove_proto::ids::{MoveId, NodeId, TaskId};
use rove_proto::{Code, Error, Result, pb};
use serde::{Deserialize, Serialize};

use crate::model::{Address, Protocol, Task};

/// What a task's record says of its moves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Travels {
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
    id: MoveId,
    /// The task that the move was asked for.
    leader: TaskId,
    to: NodeId,
    committed: bool,
}

/// Names a move. Its ids come from another machine and end up in names of files and refs, so they are checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Ticket {
    id: MoveId,
    leader: TaskId,
}

impl Ticket {
    fn read(ticket: Option<pb::MoveTicket>) -> Result<Self> {
        let pb::MoveTicket { id, task_id } = ticket.unwrap_or_default();
        if !is_plain_id(&task_id) {
            return Err(Error::task_not_found(task_id));
        }
        if !is_plain_id(&id) {
            return Err(Error::internal(format!("{id:?} is not the id of a move")));
        }
        Ok(Self { id: id.into(), leader: task_id.into() })
    }

    fn called_off(&self) -> Error {
        Error::new(Code::TransferFailed, "the move has been called off").task(&self.leader)
    }
}

fn is_plain_id(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Travels {
    fn add_distant_worker(&mut self, worker: Address) {
        /// Past this, the oldest is forgotten.
        const KEPT: usize = 500;
        self.distant_workers.retain(|known| known.tab.task != worker.tab.task);
        self.distant_workers.push(worker);
        self.distant_workers.drain(..self.distant_workers.len().saturating_sub(KEPT));
    }
}

impl Task {
    pub(crate) fn refuse_if_moving(&self) -> Result<()> {
        let Some(Moving { leader, .. }) = &self.travels.moving else { return Ok(()) };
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
