//! Stores a run as it goes on.


use rove_proto::Result;

use crate::tasks::Core;
use crate::model::Firing;
use crate::store::Tx;

pub(crate) async fn save(core: &Core, run: &Firing) -> Result<()> {
    let run = run.clone();
    core.store.write(move |tx| put(tx, run).map(drop)).await
}

/// A quick engine may have reported already.
pub(crate) fn put(tx: &mut Tx<'_>, run: Firing) -> Result<Firing> {
    let run = Firing { response: run.response.or(tx.run(run.id.as_str())?.and_then(|now| now.response)), ..run };
    tx.put_run(&run).map(|()| run)
}

