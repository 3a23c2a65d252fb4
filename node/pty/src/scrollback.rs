//! An open session's output on disk, for the case that its host dies.
//!
//! The file is a header and then raw output. It is appended to, and written anew only when it has doubled.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::device::Size;
use super::ring::CAPACITY;
use super::session::Session;

/// Output is gathered for this long, which is also the most that a crash loses.
const GATHERING: Duration = Duration::from_millis(500);
/// The offset of the first byte, then the columns and the rows.
const HEADER_BYTES: usize = 12;

pub(super) struct Saved {
    pub start: u64,
    pub size: Size,
    pub output: Vec<u8>,
}

impl Saved {
    /// Blocks.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let ((start, size), mut output) = (read_header(&mut file)?, Vec::new());
        file.read_to_end(&mut output).ok()?;
        Some(Self { start, size, output })
    }

    /// How much the session had printed by its last save. Blocks.
    pub(super) fn end(path: &Path) -> Option<u64> {
        let mut file = File::open(path).ok()?;
        read_header(&mut file)?.0.checked_add(file.metadata().ok()?.len().checked_sub(HEADER_BYTES as u64)?)
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let (draft, Size { cols, rows }) = (path.with_extension("out-new"), self.size);
        let parts: [&[u8]; 4] = [&self.start.to_le_bytes(), &cols.to_le_bytes(), &rows.to_le_bytes(), &self.output];
        fs::write(&draft, parts.concat())?;
        fs::rename(draft, path)
    }
}

fn read_header(file: &mut File) -> Option<(u64, Size)> {
    let mut header = [0; HEADER_BYTES];
    file.read_exact(&mut header).ok()?;
    let [start @ .., c0, c1, r0, r1] = header;
    let (cols, rows) = (u16::from_le_bytes([c0, c1]).into(), u16::from_le_bytes([r0, r1]).into());
    // Halved, so that no offset in a damaged file can overflow.
    Some((u64::from_le_bytes(start).min(u64::MAX / 2), Size::asked(rove_proto::pb::Size { cols, rows })?))
}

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
