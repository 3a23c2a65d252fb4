//! A bounded queue of the frames waiting to be sent to one client.

use std::collections::VecDeque;

use tokio::sync::watch;

/// The most that may be queued, besides the frame that is being written.
const MAX_BYTES: usize = 8 << 20;
/// A sender that can wait does so above this size, which leaves the rest of the room to those that cannot.
const ROOMY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct SendQueue(watch::Sender<Queue>);

#[derive(Default)]
struct Queue {
    /// A frame that is a whole snapshot comes with the name of its channel.
    frames: VecDeque<(Option<&'static str>, String)>,
    bytes: usize,
    is_writing: bool,
    is_finished: bool,
    has_overflowed: bool,
}

impl SendQueue {
    /// A snapshot replaces an unsent one of its channel. No other frame is dropped: on overflow the client
    /// is.
    pub(crate) fn push(&self, frame: String, snapshot_of: Option<&'static str>) {
        self.0.send_modify(|queue| {
            if queue.has_overflowed {
                return;
            }
            let older = snapshot_of.and_then(|_| queue.frames.iter().position(|(channel, _)| *channel == snapshot_of));
            queue.bytes -= older.and_then(|at| queue.frames.remove(at)).map_or(0, |(_, older)| older.len());
            queue.bytes += frame.len();
            queue.frames.push_back((snapshot_of, frame));
            let about_to_go = queue.frames.front().filter(|_| !queue.is_writing).map_or(0, |(_, next)| next.len());
            if queue.bytes - about_to_go > MAX_BYTES {
                *queue = Queue { has_overflowed: true, ..Queue::default() };
            }
        });
    }

    /// No more will be pushed.
    pub(crate) fn finish(&self) {
        self.0.send_modify(|queue| queue.is_finished = true);
    }

    /// Call this once the previous frame has been written. Returns `None` after the last frame.
    pub(crate) async fn next(&self) -> Option<String> {
        self.0.send_modify(|queue| queue.is_writing = false);
        self.until(|queue| !queue.frames.is_empty() || queue.is_finished).await;
        let mut next = None;
        self.0.send_modify(|queue| {
            next = queue.frames.pop_front().map(|(_, frame)| frame);
            queue.bytes -= next.as_ref().map_or(0, String::len);
            queue.is_writing = true;
        });
        next
    }

    pub(crate) async fn until_roomy(&self) {
        self.until(|queue| queue.bytes < ROOMY_BYTES).await;
    }

    /// Waits until the queue is empty, when a frame of any size is accepted.
    pub(crate) async fn until_idle(&self) {
        self.until(|queue| queue.frames.is_empty() && !queue.is_writing).await;
    }

    pub(crate) async fn until_overflowed(&self) {
        self.until(|queue| queue.has_overflowed).await;
    }

    async fn until(&self, holds: impl FnMut(&Queue) -> bool) {
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn drain(queue: &SendQueue) -> Vec<String> {
        std::iter::from_fn(|| queue.next().now_or_never()?).collect()
    }

    #[test]
    fn a_snapshot_replaces_only_an_unsent_one_of_its_own_channel() {
        let queue = SendQueue::default();
        for (frame, channel) in [("a1", Some("a")), ("x", None), ("b1", Some("b")), ("y", None), ("a2", Some("a"))] {
            queue.push(frame.to_owned(), channel);
        }
        assert_eq!(drain(&queue), ["x", "b1", "y", "a2"]);
    }

    #[test]
    fn the_budget_leaves_out_the_frame_that_is_being_written() {
        let queue = SendQueue::default();
        queue.push("x".repeat(3 * MAX_BYTES), None);
        assert!(queue.next().now_or_never().is_some());
        (0..3).for_each(|_| queue.push("s".repeat(MAX_BYTES), Some("a")));
        assert!(queue.until_overflowed().now_or_never().is_none());

        queue.push("t".to_owned(), Some("b"));
        assert!(queue.until_overflowed().now_or_never().is_some());
        assert!(drain(&queue).is_empty());
    }
}
