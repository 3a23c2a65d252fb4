//! Applies the inbound policy to other machines' calls, when they arrive and for as long as they stream.

use async_stream::try_stream;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use rove_runtime::inbound::Class;
use rove_runtime::prelude::*;
use tonic::Streaming;

use crate::api::server::{Origin, Server};

/// The settings file can be edited at any time, so a stream checks the policy again this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Items that are ready together share one check of the policy.
const MAX_BATCH: usize = 8;

impl Server {
    /// Refuses another machine's call if its class is denied here, or if the policy cannot be read.
    pub(crate) async fn admit(&self, class: Class) -> Result<()> {
        if self.origin == Origin::ThisMachine {
            return Ok(());
        }
        Settings::read(&self.core.home).await?.get(settings::INBOUND_POLICY)?.admit(class)
    }

    pub(crate) fn require_local(&self) -> Result<()> {
        if self.origin == Origin::ThisMachine {
            return Ok(());
        }
        Err(Error::new(Code::Unsupported, "a node takes this call from its own machine only"))
    }

    /// Ends the stream once `class` is denied. No further item passes, and a silent stream ends soon after.
    pub(crate) fn guard<T: Send + 'static>(
        self,
        class: Class,
        items: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        if self.origin == Origin::ThisMachine {
            return items.boxed();
        }
        let mut batches = items.boxed().ready_chunks(MAX_BATCH);
        let guarded = try_stream! {
            let mut denial = std::pin::pin!(self.denial(class));
            loop {
                let next = tokio::select! {
                    biased;
                    refusal = &mut denial => Err(refusal),
                    next = batches.next() => Ok(next),
                };
                let next = next?;
                // Check at the end too, since the stream may have ended because the caller's input was cut off.
                self.readmit(class).await?;
                let Some(batch) = next else { break };
                for item in batch {
                    yield item?;
                }
            }
        };
        guarded.boxed()
    }

    /// A caller's stream, which ends when it breaks or `class` is denied.
    pub(crate) fn guard_input<T: Send + 'static>(self, class: Class, input: Streaming<T>) -> impl Stream<Item = T> {
        rpc::until_error(self.guard(class, input.map_err(Error::from)))
    }

    /// Cancels `work` soon after `class` is denied, and then withholds its result.
    pub(crate) async fn unless_denied<T>(self, class: Class, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            refusal = self.denial(class) => return Err(refusal),
        };
        self.readmit(class).await.and(outcome)
    }

    /// Resolves once the class is denied.
    pub(crate) async fn denial(self, class: Class) -> Error {
        if self.origin == Origin::ThisMachine {
            return std::future::pending().await;
        }
        loop {
            sleep(RECHECK_INTERVAL).await;
            if let Err(refusal) = self.readmit(class).await {
                return refusal;
            }
        }
    }

    /// Checks a running call again. Unreadable settings, as in the middle of an edit, do not end the call.
    pub(crate) async fn readmit(self, class: Class) -> Result<()> {
        self.admit(class).await.or_else(|cause| if cause.code() == Code::InboundDenied { Err(cause) } else { Ok(()) })
    }
}
