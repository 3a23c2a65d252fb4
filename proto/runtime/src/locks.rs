//! One lock for each key, kept only while somebody holds it or waits for it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub type Guard = OwnedMutexGuard<()>;

tokio::task_local! {
    static TAKEN_AHEAD: RefCell<Vec<Guard>>;
}

/// Runs `work` with locks that were taken ahead for it. When it first asks for one of them it is given that guard, so
/// nobody who has been waiting gets in between. They are let go if it has to wait for any other lock first.
pub async fn holding<T>(guards: Vec<Guard>, work: impl Future<Output = T>) -> T {
    TAKEN_AHEAD.scope(RefCell::new(guards), work).await
}

pub struct Locks<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Hash + Eq + Clone> Locks<K> {
    /// Waiters are served in the order that they came.
    pub async fn lock(&self, key: &K) -> Guard {
        let lock = self.entry(key);
        let taken_ahead = TAKEN_AHEAD.try_with(|guards| {
            guards.borrow_mut().extract_if(.., |guard| Arc::ptr_eq(Guard::mutex(guard), &lock)).next()
        });
        if let Some(guard) = taken_ahead.ok().flatten().or_else(|| lock.clone().try_lock_owned().ok()) {
            return guard;
        }
        // To wait while holding them would break the order in which locks are taken.
        let _ = TAKEN_AHEAD.try_with(RefCell::take);
        lock.lock_owned().await
    }

    pub fn try_lock(&self, key: &K) -> Option<Guard> {
        self.entry(key).try_lock_owned().ok()
    }

    fn entry(&self, key: &K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key.clone(), Arc::downgrade(&lock));
        lock
    }

    pub fn is_held(&self, key: &K) -> bool {
        self.0.lock().get(key).is_some_and(|lock| lock.strong_count() > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lock_that_was_taken_ahead_is_had_before_an_earlier_waiter() {
        let locks = Locks::default();
        let order = parking_lot::Mutex::new(Vec::new());
        let take = async |name| {
            let _guard = locks.lock(&1).await;
            order.lock().push(name);
        };
        let guards = vec![locks.lock(&1).await];
        let twice = async {
            take("holder").await;
            take("holder again").await;
        };
        tokio::join!(biased; take("waiter"), holding(guards, twice));
        assert_eq!(*order.lock(), ["holder", "waiter", "holder again"]);
    }
}
