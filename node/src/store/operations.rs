//! Open operations: work that the next node resumes after a crash. The store opens and closes most of the kinds below
//! in the transaction that changes their record.

use rove_proto::ids::RunId;
use rove_runtime::operations::{self, Operation, Recovery};
use rove_runtime::prelude::*;

use super::{Store, Tx};

/// Open for as long as the task is marked as being deleted.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenDeletion {
    pub task: TaskId,
}

/// Open until the delegation has been archived.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenDelegation {
    pub task: TaskId,
}

/// Open for as long as a routine's run is pending.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenRun {
    pub run: RunId,
}

/// Opened when a turn ends in the owner's folder, and closed once every such turn has its checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenCheckpoint {
    pub owner: TaskId,
}

/// Open while one worktree of a task is being removed and the task itself stays.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenRemoval {
    pub task: TaskId,
    pub part: usize,
}

macro_rules! operation {
    ($type:ty, $kind:literal, $key:ident) => {
        impl Operation for $type {
            const KIND: &'static str = $kind;

            fn key(&self) -> String {
                self.$key.to_string()
            }
        }
    };
}

operation!(OpenDeletion, "delete", task);
operation!(OpenDelegation, "delegation", task);
operation!(OpenRun, "routine-run", run);
operation!(OpenCheckpoint, "checkpoint", owner);
operation!(OpenRemoval, "remove-worktree", task);

impl Tx<'_> {
    pub(crate) fn set_open<O: Operation>(&self, operation: &O, is_open: bool) -> Result<()> {
        if is_open { operations::save(&self.sql, operation) } else { self.close::<O>(&operation.key()) }
    }

    pub(crate) fn close<O: Operation>(&self, key: &str) -> Result<()> {
        operations::close::<O>(&self.sql, key).map(drop)
    }
}

impl Store {
    /// Oldest first.
    pub(crate) async fn open_operations<O: Operation>(&self) -> Result<Vec<O>> {
        self.database.run(|sql| operations::all(sql)).await
    }

    /// Returns once every open operation has been claimed.
    pub(crate) async fn recover(&self, recovery: Recovery) -> Result<()> {
        recovery.start(&self.database).await.map(drop)
    }
}
