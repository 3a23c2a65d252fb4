//! What `session::room` keeps in memory. The store says which engines run, and which sleep.

use tokio::sync::{RwLock, watch};
use tokio::time::Instant;

use crate::tasks::prelude::*;

const START_ARRIVES_WITHIN: Duration = Duration::from_millis(15);
/// No engine's next turn edits a file this soon, so a checkpoint that waits this long still holds one turn's work.
const LONGEST_WAIT_FOR_STARTS: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Occupancy {
    /// Held while a slot is given out or an engine is put to sleep. Its holder waits only briefly for any other lock.
    pub admission: tokio::sync::Mutex<()>,
    /// Held for reading until an engine that was put to sleep has exited.
    pub exits: RwLock<()>,
    pub reserved: Mutex<Vec<(TaskId, Start)>>,
    /// One entry for each viewer of a task's terminals.
    pub viewed: Mutex<Vec<TaskId>>,
    pub looks: Mutex<HashMap<TaskId, Look>>,
    /// The variables of the caller that started each engine, so that it wakes with the same account and keys.
    pub variables: Mutex<HashMap<TaskId, Vec<pb::Variable>>>,
    /// Notified when a reservation or a viewer comes or goes.
    pub changed: watch::Sender<()>,
    /// Has a receiver for each hub that follows the room, which a hub does only while its queues have work.
    pub followed: watch::Sender<()>,
}

impl Occupancy {
    /// The end of a turn may free a slot. Work that can wait calls this, and so leaves the processors to the task that
    /// takes the slot.
    pub(crate) async fn give_way_to_starts(&self) {
        if self.followed.is_closed() {
            return;
        }
        let mut changes = self.changed.subscribe();
        let is_starting = || self.reserved.lock().iter().any(|(_, start)| *start == Start::Queued);
        let _ = timeout(START_ARRIVES_WITHIN, changes.wait_for(|()| is_starting())).await.is_ok();
        let _ = timeout(LONGEST_WAIT_FOR_STARTS, changes.wait_for(|()| !is_starting())).await.is_ok();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Direct,
    Queued,
}

/// The outcome of the last look at the terminal and the transcript of an engine at rest.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    pub at: Instant,
    /// When the rest began that was looked at.
    pub since: i64,
    pub may_sleep: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait_of(occupancy: &Occupancy) -> Duration {
        let began = Instant::now();
        occupancy.give_way_to_starts().await;
        began.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn work_gives_way_only_while_a_queue_has_work_and_never_for_long() {
        let occupancy = Occupancy::default();
        assert_eq!(wait_of(&occupancy).await, Duration::ZERO);

        let _hub = occupancy.followed.subscribe();
        assert_eq!(wait_of(&occupancy).await, START_ARRIVES_WITHIN);

        occupancy.reserved.lock().push(("a".into(), Start::Queued));
        assert_eq!(wait_of(&occupancy).await, LONGEST_WAIT_FOR_STARTS);

        let start = async {
            sleep(Duration::from_millis(20)).await;
            occupancy.reserved.lock().clear();
            occupancy.changed.send_replace(());
        };
        assert_eq!(tokio::join!(wait_of(&occupancy), start).0, Duration::from_millis(20));
    }
}
