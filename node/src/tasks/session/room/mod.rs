//! How many engines this machine runs: their slots, and the sleep that frees one.

mod count;
mod prompting;
mod sleeping;
mod slot;
mod survey;
mod upkeep;
mod waking;

use tokio::sync::watch;
use tokio::time::Instant;

use self::count::{Limit, Use};
pub(crate) use self::prompting::prompt_or_wake;
pub(crate) use self::sleeping::Viewer;
pub(super) use self::slot::reserve_direct;
pub(crate) use self::slot::{Slot, reserve_queued};
pub(super) use self::upkeep::keep_up;
pub(crate) use self::waking::{lost_conversation, wake, wake_locked};
use crate::tasks::occupancy::Start;
use crate::tasks::prelude::*;

/// How soon a change that raises no event is noticed, such as a new setting or the reset of a usage limit.
const TICK: Duration = Duration::from_secs(1);

pub(crate) fn is_asleep(core: &Core, key: &TabKey) -> bool {
    core.store.read(|cache| cache.tabs(&key.task).any(|tab| tab.key == *key && tab.is_asleep()))
}

/// The machine's room now, and again each time that it differs.
pub(crate) fn follow(core: &'static Core) -> impl Stream<Item = Result<pb::Room>> {
    async_stream::try_stream! {
        let (mut changes, _following) = (Changes::of(core), core.occupancy.followed.subscribe());
        let (mut limit, mut read_at) = (survey::limit(core).await?, Instant::now());
        let mut last = None;
        loop {
            let room = survey::count(core, limit, survey::NO_MAX_AGE).await.room();
            if last.as_ref() != Some(&room) {
                last = Some(room.clone());
                yield room;
            }
            let _ = tokio::time::timeout_at(read_at + TICK, changes.next()).await;
            if read_at.elapsed() >= TICK {
                // While the settings cannot be read, every start fails and says why.
                (limit, read_at) = (survey::limit(core).await.unwrap_or(limit), Instant::now());
            }
        }
    }
}

/// Under `engine.maxLiveSessions`: how many live engines could sleep, and how many slots queued work has reserved.
pub(crate) async fn sleepy_and_reserved(core: &Core, max_live: u32) -> (u32, u32) {
    let count = survey::count(core, Limit::Set(max_live), survey::NO_MAX_AGE).await;
    (count.sleepy().count() as u32, count.number(|it| it == Use::Reserved(Start::Queued)))
}

/// The events that can change the count.
struct Changes {
    store: watch::Receiver<()>,
    occupancy: watch::Receiver<()>,
}

impl Changes {
    fn of(core: &Core) -> Self {
        Self { store: core.store.changes(), occupancy: core.occupancy.changed.subscribe() }
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.store.changed() => self.occupancy.mark_unchanged(),
            _ = self.occupancy.changed() => self.store.mark_unchanged(),
        }
    }
}
