//! Taking turns at one repository, within this process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OwnedMutexGuard;

use crate::Repo;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// For changing or reading the list of worktrees: git trips over an entry that is half written.
    Worktrees,
    /// For merging into the checkout.
    Landing,
}

type Turn = Arc<tokio::sync::Mutex<()>>;

static TURNS: Mutex<BTreeMap<(PathBuf, Lock), Turn>> = Mutex::new(BTreeMap::new());

impl Repo {
    pub async fn lock(&self, lock: Lock) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns.entry((self.common_dir().to_owned(), lock)).or_default().clone()
        };
        turn.lock_owned().await
    }
}
