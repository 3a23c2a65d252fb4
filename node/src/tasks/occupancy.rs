//! What `session::room` keeps in memory. The store says which engines run, and which sleep.

use tokio::sync::{RwLock, watch};
use tokio::time::Instant;

use crate::tasks::prelude::*;

#[derive(Default)]
pub(crate) struct Occupancy {
    /// Held while a slot is given out or an engine is put to sleep. Its holder waits only briefly for any other lock.
    pub admission: tokio::sync::Mutex<()>,
    /// Held for reading until an engine that was put to sleep has exited.
    pub exits: RwLock<()>,
    pub reserved: Mutex<Vec<(TaskId, Start)>>,
    /// One entry for each viewer of a task's terminals.
    pub viewed: Mutex<Vec<TaskId>>,
    pub looks: Mutex<HashMap<TaskId, Look>>,
    /// The variables of the caller that started each engine, so that it wakes with the same account and keys.
    pub variables: Mutex<HashMap<TaskId, Vec<pb::Variable>>>,
    /// Notified when a reservation or a viewer comes or goes.
    pub changed: watch::Sender<()>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Direct,
    Queued,
}

/// The outcome of the last look at the terminal and the transcript of an engine at rest.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    pub at: Instant,
    /// When the rest began that was looked at.
    pub since: i64,
    pub may_sleep: bool,
}
