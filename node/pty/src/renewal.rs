//! Decides when the host replaces itself with a newly installed executable.

use std::os::fd::BorrowedFd;

use rove_runtime::daemon::Daemon;
use rove_runtime::prelude::*;
use tokio::sync::{Notify, watch};

use crate::host::Host;
use crate::upgrade::identity;

/// How long open connections may delay a renewal. Hooks hang up at once; other callers are cut off and dial again.
const CALLER_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a busy session may delay a renewal. A hook that waits in the backlog gives up after 2 s.
const SESSION_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Renewal {
    installed: PathBuf,
    running: Option<(u64, u64, i64)>,
    pub asked: Notify,
    /// Closes with the last connection: each connection holds the services, which hold the receivers.
    pub callers: watch::Sender<()>,
}

impl Renewal {
    pub(super) fn new(home: &Home) -> Self {
        let running = std::env::current_exe().ok().and_then(|path| identity(&path));
        let installed = home.bin().join(Daemon::PtyHost.program());
        Self { installed, running, asked: Notify::new(), callers: watch::Sender::new(()) }
    }

    /// Asks for a renewal, and returns whether one will happen. An older build is refused, because it might not
    /// understand this build's sessions.
    pub(super) fn ask(&self, protocol: u32) -> bool {
        let is_due = protocol >= PROTOCOL && identity(&self.installed).is_some_and(|it| Some(it) != self.running);
        if is_due {
            self.asked.notify_one();
        }
        is_due
    }

    /// Returns only if it fails.
    pub(super) async fn run(&self, host: &Host, descriptors: [BorrowedFd<'_>; 2]) -> io::Error {
        let _ = timeout(CALLER_TIMEOUT, self.callers.closed()).await;
        tracing::info!("handing over to {}", self.installed.display());
        match timeout(SESSION_TIMEOUT, host.hand_over(&self.installed, descriptors)).await {
            Ok(Err(cause)) => cause,
            Err(_) => io::Error::other("a session is busy"),
        }
    }
}

/// 1: sessions, stages, pastes, hooks and viewers.
/// 2: sessions without an engine, ending by key, saved scrollback and announcements.
/// 3: renewal, and lent terminals.
/// 4: a screen's layout, and drafts that do not lapse.
pub const PROTOCOL: u32 = 4;
