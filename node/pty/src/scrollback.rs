//! An open session's output on disk, for the case that its host dies.
//!
//! The file is a header and then raw output. It is appended to, and written anew only when it has doubled.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::device::Size;
use super::ring::CAPACITY;
use super::session::Session;
use crate::saved_output::Saved;

/// Output is gathered for this long, which is also the most that a crash loses.
const GATHERING: Duration = Duration::from_millis(500);

/// Saves what the session prints until `stop`, and then the rest. While it prints nothing, no timer runs.
pub(super) async fn keep(session: Arc<Session>, path: PathBuf, mut stop: oneshot::Receiver<()>) {
    let (mut printed, mut file) = (session.printed.subscribe(), Log { path, held: None, has_failed: false });
    // It may have printed already.
    printed.mark_changed();
    loop {
        let is_last = tokio::select! {
            _ = &mut stop => true,
            () = async {
                let _ = printed.changed().await;
                tokio::time::sleep(GATHERING).await;
            } => false,
        };
        printed.mark_unchanged();
        if !is_last || session.state().frozen {
            file.catch_up(&session).await;
        }
        if is_last {
            return;
        }
    }
}

struct Log {
    path: PathBuf,
    /// The offsets that the file holds, and the size in its header.
    held: Option<(u64, u64, Size)>,
    has_failed: bool,
}

impl Log {
    async fn catch_up(&mut self, session: &Session) {
        let (saved, continued) = {
            let state = session.state();
            let (ring, size) = (&state.ring, state.size());
            let continued = self.held.filter(|(start, end, saved_size)| {
                *saved_size == size && *end >= ring.start() && ring.end() - start <= 2 * CAPACITY as u64
            });
            let start = continued.map_or(ring.start(), |(_, end, _)| end);
            (Saved { start, size, output: ring.read(start, usize::MAX) }, continued)
        };
        let end = saved.start + saved.output.len() as u64;
        let (path, held) = (self.path.clone(), (continued.map_or(saved.start, |(start, ..)| start), end, saved.size));
        let write = move || match continued {
            Some(_) => File::options().append(true).open(path)?.write_all(&saved.output),
            None => saved.write(&path),
        };
        let written = tokio::task::spawn_blocking(write).await.unwrap_or_else(|panic| Err(panic.into()));
        self.held = written.is_ok().then_some(held);
        if let (false, Err(cause)) = (std::mem::replace(&mut self.has_failed, written.is_err()), written) {
            tracing::warn!(%cause, key = session.key, "cannot save the scrollback");
        }
    }
}
