//! What a write does on a full disk. A call's first fails, so the call is refused with nothing changed. Any other
//! waits for room, since giving up would leave work half done and no record of how far it got.

use std::cell::Cell;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use rove_proto::{Error, Result};
use rove_runtime::database::is_disk_full;

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

tokio::task_local! {
    static HAS_WRITTEN: Cell<bool>;
}

/// Runs one call's work.
pub(crate) fn refusable<F: Future>(work: F) -> impl Future<Output = F::Output> {
    HAS_WRITTEN.scope(Cell::new(false), work)
}

pub(super) async fn persist<T, F: Future<Output = Result<T>>>(write: impl FnMut() -> F) -> Result<T> {
    let may_wait = HAS_WRITTEN.try_with(Cell::get).unwrap_or(true);
    let mut has_warned = false;
    let warn_once = move |full: &Error, _| {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("waiting for room: {full}");
        }
    };
    let written = write.retry(PAUSES).when(move |error| may_wait && is_disk_full(error)).notify(warn_once).await?;
    let _ = HAS_WRITTEN.try_with(|has_written| has_written.set(true));
    Ok(written)
}
