//! A node's part in moving a task to another machine.
//!
//! The source decides the outcome: it commits or aborts, once, in its own store. A hub activates the target's copy only
//! after a commit, and discards it only after an abort. The source keeps its files until the target is active.

pub(crate) mod arrival;
pub(crate) mod departure;
mod engines;
mod manifest;
pub(crate) mod move_group;
pub(crate) mod target_paths;
pub(crate) mod transfer_file;

use rove_proto::ids::MoveId;
use rove_runtime::prelude::*;

/// Identifies a move. The ids come from another machine and end up in file and ref names, so they are checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct MoveTicket {
    id: MoveId,
    pub leader: TaskId,
}

impl MoveTicket {
    pub(crate) fn read(ticket: Option<pb::MoveTicket>) -> Result<Self> {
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
