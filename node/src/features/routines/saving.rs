//! Stores a run as it goes on.

use rove_proto::Result;

use crate::model::RoutineRun;
use crate::store::Tx;
use crate::tasks::Core;

pub(crate) async fn save(core: &Core, run: &RoutineRun) -> Result<()> {
    let run = run.clone();
    core.store.write(move |tx| put(tx, run).map(drop)).await
}

/// A quick engine may have reported already.
pub(crate) fn put(tx: &mut Tx<'_>, run: RoutineRun) -> Result<RoutineRun> {
    let run = RoutineRun { response: run.response.or(tx.run(run.id.as_str())?.and_then(|now| now.response)), ..run };
    tx.put_run(&run).map(|()| run)
}
