//! What a write does on a full disk. A call's first write fails, so the call is refused with nothing changed. Any other
//! write waits for room, since giving up would leave work half done with no record of it.

use std::cell::Cell;

use rove_runtime::background::Pauses;
use rove_runtime::database::is_disk_full;
use rove_runtime::prelude::*;

tokio::task_local! {
    static HAS_WRITTEN: Cell<bool>;
}

/// Runs one call's work, whose first write fails if the disk is full.
pub(crate) fn refuse_on_full_disk<F: Future>(work: F) -> impl Future<Output = F::Output> {
    HAS_WRITTEN.scope(Cell::new(false), work)
}

pub(super) async fn persist<T, F: Future<Output = Result<T>>>(mut write: impl FnMut() -> F) -> Result<T> {
    let may_wait = HAS_WRITTEN.try_with(Cell::get).unwrap_or(true);
    let is_waited_for = |error: &Error| may_wait && is_disk_full(error);
    let mut outcome = write().await;
    if let Err(full) = &outcome
        && is_waited_for(full)
    {
        tracing::warn!("waiting for room: {full}");
    }
    let mut pauses = Pauses::new(Duration::from_millis(20), Duration::from_secs(2));
    while outcome.as_ref().is_err_and(is_waited_for) {
        pauses.wait().await;
        outcome = write().await;
    }
    outcome.inspect(|_| _ = HAS_WRITTEN.try_with(|has_written| has_written.set(true)))
}
