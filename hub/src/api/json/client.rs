//! Tracks one JSON socket or WebSocket client: limits its concurrent calls, and shuts it down in order.

use futures_util::{Sink, SinkExt};
use tokio::sync::Semaphore;

use super::send_queue::SendQueue;
use crate::api::prelude::*;

/// While a client has this many calls under way, its next frame is left unread.
const MAX_CALLS: u32 = 64;

#[derive(Clone)]
pub(crate) struct Client {
    pub hub: &'static Hub,
    pub queue: Arc<SendQueue>,
    calls: Arc<Semaphore>,
}

impl Client {
    pub(crate) fn new(hub: &'static Hub) -> Self {
        Self { hub, queue: Arc::default(), calls: Arc::new(Semaphore::new(MAX_CALLS as usize)) }
    }

    /// Sends the frame that `work` ends with. The work goes on if the client leaves.
    pub(crate) async fn answer_later(&self, work: impl Future<Output = String> + Send + 'static) {
        let (slot, queue) = (self.calls.clone().acquire_owned().await, self.queue.clone());
        tokio::spawn(async move {
            queue.push(work.await, None);
            drop(slot);
        });
    }

    /// Returns once the client has gone, or has fallen too far behind. One that has only stopped sending is still
    /// given its answers, unless `read` returns false.
    pub(crate) async fn serve_client(&self, read: impl Future<Output = bool>, frames: impl Sink<String>) {
        let _viewer = self.hub.viewers.clone();
        let read = async {
            if read.await {
                let _ = self.calls.acquire_many(MAX_CALLS).await;
                self.queue.finish();
                std::future::pending().await
            }
        };
        let write = async {
            let mut frames = std::pin::pin!(frames);
            while let Some(frame) = self.queue.next().await
                && frames.send(frame).await.is_ok()
            {}
        };
        tokio::select! {
            () = read => {}
            () = write => {}
            () = self.queue.until_overflowed() => tracing::warn!("a client has been dropped for reading too slowly"),
        }
    }
}
