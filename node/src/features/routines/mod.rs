//! Routines: prompts and scripts that run on a schedule or on a webhook.
//!
//! One transaction uses up a scheduled time and stores its run as pending, so no run happens twice or is lost.

mod clock;
pub(crate) mod edit;
pub(crate) mod firing;
mod notices;
mod old_tasks;
mod prompting;
mod queueing;
pub(crate) mod reboot;
mod schedule;
mod scheduler;
pub(crate) mod view;
pub(crate) mod webhook;

pub(crate) use self::clock::now;
pub(crate) use self::notices::{announce_response, dismiss};
pub(crate) use self::scheduler::start;

use rove_proto::ids::{RoutineId, RunId};
use rove_runtime::locks::Locks;

use crate::features::prelude::*;
use crate::model::RoutineRun;

pub(crate) struct Routines {
    core: &'static Core,
    /// Held for the whole of a run, and taken before any task's lock.
    run_locks: Locks<RoutineId>,
}

impl Routines {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self { core, run_locks: Locks::default() }
    }

    /// Ends a run that the previous node left pending.
    pub(crate) async fn recover(&'static self, run: RunId) {
        match self.core.store.run(run.as_str()).await {
            Ok(Some(run)) => firing::recover(self, run).await,
            Ok(None) => {}
            Err(cause) => tracing::warn!("cannot read the run: {cause}"),
        }
    }
}

async fn save_run(core: &Core, run: &RoutineRun) -> Result<()> {
    let run = run.clone();
    core.store.write(move |tx| put_run(tx, run).map(drop)).await
}

/// Keeps the stored response, since a quick engine may have reported already.
fn put_run(tx: &mut Tx<'_>, run: RoutineRun) -> Result<RoutineRun> {
    let run = RoutineRun { response: run.response.or(tx.run(run.id.as_str())?.and_then(|now| now.response)), ..run };
    tx.put_run(&run).map(|()| run)
}
