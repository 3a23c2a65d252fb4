//! Per-repository locks within this process.

use rove_runtime::prelude::*;
use tokio::sync::OwnedMutexGuard;

use crate::Repo;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// For changing or reading the list of worktrees. Git fails on an entry that is half written.
    Worktrees,
    /// For merging into the checkout.
    Landing,
    /// For the place where checks run.
    Check,
}

type SharedLock = Arc<tokio::sync::Mutex<()>>;

static LOCKS: Mutex<BTreeMap<(PathBuf, Lock), SharedLock>> = Mutex::new(BTreeMap::new());

impl Repo {
    pub async fn lock(&self, lock: Lock) -> OwnedMutexGuard<()> {
        let shared = {
            let mut locks = LOCKS.lock();
            locks.retain(|_, shared| Arc::strong_count(shared) > 1);
            locks.entry((self.common_dir().to_owned(), lock)).or_default().clone()
        };
        shared.lock_owned().await
    }
}
