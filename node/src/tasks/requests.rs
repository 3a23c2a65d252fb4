//! Makes each change happen once: across retries, callers that leave, and crashes.

#[cfg(test)]
mod tests;

use bytes::Bytes;

use crate::store::refuse_on_full_disk;
use crate::tasks::prelude::*;

/// Runs `work`, unless this request has been answered before. A duplicate in flight waits for the first.
pub(crate) async fn once(
    core: &'static Core,
    request: Request,
    work: impl Future<Output = Result<Bytes>> + Send + 'static,
) -> Result<Bytes> {
    // The work is detached, so that it goes on if the caller hangs up.
    let detached = rove_runtime::background::detach(refuse_on_full_disk(async move {
        let _lock = core.locks.requests.lock(&request.id).await;
        if let Some(outcome) = core.store.outcome(&request).await? {
            return outcome;
        }
        let outcome = work.await;
        fail_point!("request.done");
        let outcome = settle(core, request, outcome).await;
        fail_point!("request.settled");
        outcome
    }));
    detached.await.map_err(Error::internal)?
}

/// Returns a function that marks an error as in doubt if a crash cut an earlier try of the request short.
pub(crate) async fn doubt_marker(core: &Core, request: &Request) -> Result<impl FnOnce(Error) -> Error + use<>> {
    let was_begun = core.store.retry_note(&request.id).await?.is_some();
    Ok(move |error: Error| if was_begun { error.in_doubt() } else { error })
}

pub(crate) async fn settle(core: &Core, request: Request, outcome: Result<Bytes>) -> Result<Bytes> {
    let (id, stored) = (request.id.clone(), outcome.clone());
    if let Err(cause) = core.store.write(move |tx| tx.settle(&request, &stored)).await {
        // The work is done, and saying otherwise would have the caller do it again.
        tracing::error!(request = %id, "cannot record the outcome: {cause}");
    }
    outcome
}
