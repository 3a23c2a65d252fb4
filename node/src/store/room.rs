//! What a write does on a full disk. A call's first fails, so the call is refused with nothing changed. Any other
//! waits for room, since giving up would leave work half done and no record of how far it got.

use std::cell::Cell;
use std::time::Duration;

use rove_proto::Result;
use rove_runtime::database::is_disk_full;

const PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(2)];

tokio::task_local! {
    static HAS_WRITTEN: Cell<bool>;
}

/// Runs one call's work.
pub(crate) fn refusable<F: Future>(work: F) -> impl Future<Output = F::Output> {
    HAS_WRITTEN.scope(Cell::new(false), work)
}

pub(super) async fn persist<T, F: Future<Output = Result<T>>>(mut write: impl FnMut() -> F) -> Result<T> {
    let [mut pause, longest] = PAUSES;
    loop {
        match write().await {
            Err(full) if is_disk_full(&full) && HAS_WRITTEN.try_with(Cell::get).unwrap_or(true) => {
                if pause == PAUSES[0] {
                    tracing::warn!("waiting for room: {full}");
                }
                tokio::time::sleep(pause).await;
                pause = longest.min(pause * 2);
            }
            outcome => {
                let _ = HAS_WRITTEN.try_with(|written| written.set(written.get() || outcome.is_ok()));
                return outcome;
            }
        }
    }
}
