//! Tasks whose agent is on one machine and whose files are on another.
//!
//! Each machine has a record of the task, and both have the same id, so a call goes to either as it is and every reply
//! names the id that the caller gave.

pub(crate) mod agent_at_rest;
pub(crate) mod checkpoints;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod pending_worktree;
pub(crate) mod reads;

use crate::features::prelude::*;

pub(crate) struct RemoteWorkspaces {
    fleet: &'static Fleet,
    /// Keeps the making of a task apart from the removal of its pending worktree.
    locks: Locks<TaskId>,
}

impl RemoteWorkspaces {
    pub(crate) fn new(fleet: &'static Fleet) -> Self {
        Self { fleet, locks: Locks::default() }
    }
}
