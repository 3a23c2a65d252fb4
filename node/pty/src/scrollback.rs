//! Saves an open session's output to disk, in case its host dies.
//!
//! The file is appended to, and is rewritten only when it has doubled.

use std::io::Write;

use rove_runtime::prelude::*;
use tokio::sync::oneshot;

use crate::device::Size;
use crate::ring::CAPACITY;
use crate::saved_output::SavedOutput;
use crate::session::Session;

/// Output is gathered for this long, which is also the most that a crash loses.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

/// Saves the session's output until `stop`, and then saves the rest. No timer runs while the session prints nothing.
pub(super) async fn save_until(session: Arc<Session>, path: PathBuf, mut stop: oneshot::Receiver<()>) {
    let mut printed = session.printed.subscribe();
    let mut file = ScrollbackFile { path, held: None, has_failed: false };
    // The session may have printed already.
    printed.mark_changed();
    loop {
        let is_last = tokio::select! {
            _ = &mut stop => true,
            () = async {
                let _ = printed.changed().await;
                sleep(SAVE_INTERVAL).await;
            } => false,
        };
        printed.mark_unchanged();
        if !is_last || session.state().frozen {
            file.save(&session).await;
        }
        if is_last {
            return;
        }
    }
}

struct ScrollbackFile {
    path: PathBuf,
    /// The first and last offset that the file holds, and the screen size in its header.
    held: Option<(u64, u64, Size)>,
    has_failed: bool,
}

impl ScrollbackFile {
    async fn save(&mut self, session: &Session) {
        let (saved, continued) = {
            let state = session.state();
            let (ring, size) = (&state.ring, state.size());
            let continued = self.held.filter(|(start, end, saved_size)| {
                *saved_size == size && *end >= ring.start() && ring.end() - start <= 2 * CAPACITY as u64
            });
            let start = continued.map_or(ring.start(), |(_, end, _)| end);
            (SavedOutput { start, size, output: ring.read(start, usize::MAX) }, continued)
        };
        let end = saved.start + saved.output.len() as u64;
        let path = self.path.clone();
        let held = (continued.map_or(saved.start, |(start, ..)| start), end, saved.size);
        let write = move || match continued {
            Some(_) => File::options().append(true).open(path)?.write_all(&saved.output),
            None => saved.write(&path),
        };
        let written = tokio::task::spawn_blocking(write).await.unwrap_or_else(|panic| Err(panic.into()));
        self.held = written.is_ok().then_some(held);
        let had_failed = std::mem::replace(&mut self.has_failed, written.is_err());
        if !had_failed && let Err(cause) = written {
            tracing::warn!(%cause, key = session.key, "cannot save the scrollback");
        }
    }
}
