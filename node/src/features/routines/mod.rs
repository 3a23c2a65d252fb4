//! Routines: prompts and scripts that fire on a schedule or on a webhook.
//!
//! A run is stored as pending in the transaction that uses up its occurrence, so none fires twice or leaves no trace.

mod clock;
pub(crate) mod edit;
pub(crate) mod firing;
mod notices;
mod old_tasks;
mod prompting;
pub(crate) mod reboot;
pub(crate) mod saving;
mod schedule;
mod scheduler;
pub(crate) mod view;
pub(crate) mod webhook;

pub(crate) use self::clock::now;
pub(crate) use self::notices::{announce_response, dismiss};
pub(crate) use self::scheduler::start;

use rove_proto::ids::{RoutineId, RunId};
use rove_runtime::locks::Locks;

use crate::tasks::Core;

pub(crate) struct Routines {
    core: &'static Core,
    /// Held through a run. It is taken before any lock of a task.
    run_locks: Locks<RoutineId>,
}

impl Routines {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self { core, run_locks: Locks::default() }
    }

    /// Ends a run that the last node left pending.
    pub(crate) async fn recover(&'static self, run: RunId) {
        match self.core.store.run(run.as_str()).await {
            Ok(Some(run)) => firing::recover(self, run).await,
            Ok(None) => {}
            Err(cause) => tracing::warn!("cannot read the run: {cause}"),
        }
    }
}
