//! Lets a restarted node wait for the git processes that a killed node left running.
//!
//! A git process that writes gets the lock file as its stdin, with a shared lock on it. The lock belongs to the open
//! file rather than to the node, so it lasts until that process ends.

use std::fs::TryLockError;

use rove_os::sweep::{self, Tracked};
use rove_runtime::prelude::*;
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The lock and the process record that the node holds until one git process has exited.
pub(super) struct ProcessGuard {
    lock_file: Option<File>,
    tracked: Tracked,
}

impl ProcessGuard {
    pub(super) fn take(lock_file: Option<&Path>, tracked: Tracked) -> io::Result<Self> {
        let lock = |lock_file: &Path| {
            let file = File::options().read(true).append(true).create(true).open(lock_file);
            let locked = file.and_then(|file| file.lock_shared().map(|()| file));
            locked.map_err(|cause| io::Error::other(format!("cannot lock {}: {cause}", lock_file.display())))
        };
        Ok(Self { lock_file: lock_file.map(lock).transpose()?, tracked })
    }

    pub(super) fn as_stdin(&self) -> io::Result<Option<Stdio>> {
        self.lock_file.as_ref().map(|file| file.try_clone().map(Stdio::from)).transpose()
    }

    /// Unlocks, even if a daemon that the process started has inherited the file.
    pub(super) fn release(self) {
        let _ = self.lock_file.map(|file| file.unlock());
        self.tracked.finish();
    }
}

/// Waits up to a minute for the previous node's git processes to release `lock_file`, and then ends any that are left.
/// Call it before starting git.
pub async fn wait_for_orphans(lock_file: &Path) {
    wait_until_free(lock_file).await;
    sweep::end_old_git_writes().await;
}

async fn wait_until_free(lock_file: &Path) {
    let Ok(file) = tokio::fs::File::open(lock_file).await else { return };
    let file = file.into_std().await;
    let deadline = Instant::now() + TIMEOUT;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if Instant::now() >= deadline {
            tracing::warn!("a git process of the previous node is still running, and is ended");
            return;
        }
        sleep(POLL_INTERVAL).await;
    }
    let _ = file.unlock();
}
