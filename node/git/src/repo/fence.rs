//! Lets a restarted node wait for the git processes that a killed one left running.
//!
//! A process that writes gets the fence file, with a shared lock on it, as its stdin. The lock belongs to the open
//! file rather than to the node, so it lasts until that process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rove_os::sweep::{self, Tracked};
use tokio::time::{Instant, sleep};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

/// What a node keeps for one git process, until that has exited.
pub(super) struct Pass {
    fence: Option<File>,
    tracked: Tracked,
}

impl Pass {
    pub(super) fn take(fence: Option<&Path>, tracked: Tracked) -> io::Result<Self> {
        let lock = |fence: &Path| {
            let file = File::options().read(true).append(true).create(true).open(fence);
            let locked = file.and_then(|file| file.lock_shared().map(|()| file));
            locked.map_err(|cause| io::Error::other(format!("cannot lock {}: {cause}", fence.display())))
        };
        Ok(Self { fence: fence.map(lock).transpose()?, tracked })
    }

    pub(super) fn as_stdin(&self) -> io::Result<Option<Stdio>> {
        self.fence.as_ref().map(|file| file.try_clone().map(Stdio::from)).transpose()
    }

    /// Unlocks, even if a daemon that the process started has inherited the file.
    pub(super) fn give_back(self) {
        let _ = self.fence.map(|file| file.unlock());
        self.tracked.finish();
    }
}

/// Waits until no git process holds `fence`, or for a minute, and then ends what is left of the last node's. Call it
/// before starting any.
pub async fn wait_for_orphans(fence: &Path) {
    wait_until_free(fence).await;
    sweep::end_old_git_writes().await;
}

async fn wait_until_free(fence: &Path) {
    let Ok(file) = tokio::fs::File::open(fence).await else { return };
    let file = file.into_std().await;
    let deadline = Instant::now() + TIMEOUT;
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if Instant::now() >= deadline {
            tracing::warn!("a git process of the previous node is still running, and is ended");
            return;
        }
        sleep(POLL).await;
    }
    let _ = file.unlock();
}
