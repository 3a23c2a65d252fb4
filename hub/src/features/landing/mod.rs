//! The locks and the clean-up that the hub adds to `land --here`.

pub(crate) mod branch_copies;
pub(crate) mod pending_cleanup;

use rove_runtime::locks::{Guard, Locks};

use super::moving::Mover;

/// `land --here` works on two machines and neither node sees all of it, so the hub makes `move` and `delete` wait.
pub(crate) struct Landings {
    mover: &'static Mover,
    locks: Locks<String>,
}

impl Landings {
    pub(crate) fn new(mover: &'static Mover) -> Self {
        Self { mover, locks: Locks::default() }
    }

    pub(crate) async fn lock(&self, task: &String) -> [Guard; 2] {
        [self.mover.locks.lock(task).await, self.locks.lock(task).await]
    }

    pub(crate) async fn wait_for(&self, task: &String) {
        drop(self.locks.lock(task).await);
    }
}
