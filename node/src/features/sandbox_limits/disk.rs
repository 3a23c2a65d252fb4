//! Keeps a sandbox from filling the disk.
//!
//! Quotas need root. So the kernel limits each file, and a watch pauses a sandbox whose files are too much together.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rove_os::sandbox::{SandboxDir, pause};
use rove_proto::ids::{self, GateId, TabId};
use rove_proto::{Describe, Error, Result, blocking, time};
use rove_runtime::{Settings, audit, settings};
use serde_json::json;

use crate::features::delegation;
use crate::model::supervision::Gate;
use crate::tasks::Core;

const BLOCK_BYTES: u64 = 512;
/// A tenth of the disk stays free for everything else, up to this much.
const MAX_RESERVE_BYTES: u64 = 2_000_000_000;
/// The watch looks again before a sandbox that writes this many bytes a second could use up its room.
const FASTEST_WRITING: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// The shortest while nothing is being written.
const IDLE_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// With the signal ignored, a write past the limit fails and its program lives.
const LIMIT_FILES: &str = r#"trap '' XFSZ; ulimit -f "$0" 2>/dev/null; exec "$@""#;
/// Beside the sandbox's sockets. It holds the id of the question, and tells the next node that the sandbox is paused.
const PAUSED_FILE: &str = "paused";

/// In bytes.
#[derive(Clone, Copy)]
struct Room {
    limit: u64,
    free: u64,
    reserve: u64,
}

impl Room {
    async fn of(limit_gb: f64, sandbox_dir: &SandboxDir) -> Result<Self> {
        let root = sandbox_dir.root().to_owned();
        let look =
            move || rustix::fs::statvfs(&root).map_err(std::io::Error::from).describe("read the disk's free space");
        let disk = blocking(look).await?;
        let reserve = MAX_RESERVE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 10);
        Ok(Self { limit: (limit_gb * 1e9) as u64, free: disk.f_bavail.saturating_mul(disk.f_frsize), reserve })
    }

    /// Growth that is too small to blame a sandbox for, such as that of its transcript.
    fn slack(self) -> u64 {
        self.limit.min(self.reserve) / 32
    }

    /// What a sandbox of this size may still write.
    fn left(self, size: u64) -> u64 {
        self.limit.saturating_sub(size).min(self.free.saturating_sub(self.reserve))
    }

    fn shortage(self, size: u64) -> String {
        let gb = |bytes: u64| bytes as f64 / 1e9;
        match size >= self.limit {
            true => format!("The sandbox holds {:.3} GB, and sandbox.diskGb allows {:.3}.", gb(size), gb(self.limit)),
            false => {
                format!("The sandbox has grown to {:.3} GB, and its disk has only {:.3} left.", gb(size), gb(self.free))
            }
        }
    }
}

/// The words before a command line that keep any one file within the sandbox's room, however fast it is written.
pub(crate) async fn file_limit(settings: &Settings, sandbox_dir: &SandboxDir) -> Result<[String; 4]> {
    let room = Room::of(settings.get(settings::SANDBOX_DISK_GB)?, sandbox_dir).await?;
    let bytes = room.limit.min(room.free.saturating_sub(room.reserve / 2).max(room.reserve / 4));
    Ok(["/bin/sh".into(), "-c".into(), LIMIT_FILES.into(), (bytes / BLOCK_BYTES).max(1).to_string()])
}

struct Watch {
    core: &'static Core,
    sandbox_dir: SandboxDir,
    sockets: PathBuf,
    /// As last measured.
    size: Option<u64>,
    /// The size that growth is counted from.
    baseline: Option<u64>,
    free: u64,
    /// What anybody has taken of the disk since the last measuring. The sandbox cannot have grown by more.
    written: u64,
    question: Option<GateId>,
}

/// Runs for as long as the sandbox is open.
pub(crate) async fn watch(core: &'static Core, sandbox_dir: SandboxDir, sockets: PathBuf) {
    let question = tokio::fs::read_to_string(sockets.join(PAUSED_FILE)).await.ok().map(GateId::from);
    let mut watch = Watch { core, sandbox_dir, sockets, size: None, baseline: None, free: 0, written: 0, question };
    loop {
        let pause = watch.look().await.unwrap_or_else(|cause| {
            tracing::debug!(task = %watch.sandbox_dir.task(), "cannot watch its disk use: {cause}");
            LONGEST_PAUSE
        });
        tokio::time::sleep(pause).await;
    }
}

impl Watch {
    /// Returns how long to wait before the next look. Files are counted only when the free space calls for it.
    async fn look(&mut self) -> Result<Duration> {
        // Settings that cannot be read just now are no reason to stop watching.
        let limit = Settings::read_unattended(&self.core.home, settings::SANDBOX_DISK_GB).await;
        let room = Room::of(limit, &self.sandbox_dir).await?;
        let taken = self.free.saturating_sub(room.free);
        self.written = self.written.saturating_add(taken);
        self.free = room.free;
        let may_be_short = self.size.is_none_or(|size| self.written > room.left(size).max(room.slack()));
        if may_be_short || self.question.is_some() {
            let (sandbox_dir, sockets) = (self.sandbox_dir.clone(), self.sockets.clone());
            let size = blocking(move || Ok(measure(&sandbox_dir, &sockets))).await?;
            (self.size, self.written) = (Some(size), 0);
            self.judge(room, size).await?;
        }
        let left = room.left(self.size.unwrap_or(0).saturating_add(self.written));
        let shortest = if taken > 0 { SHORTEST_PAUSE } else { IDLE_PAUSE };
        let pause = Duration::from_secs_f64(left as f64 / FASTEST_WRITING).clamp(shortest, LONGEST_PAUSE);
        Ok(if self.question.is_some() { LONGEST_PAUSE } else { pause })
    }

    async fn judge(&mut self, room: Room, size: u64) -> Result<()> {
        if room.left(size) > 0 {
            self.baseline = Some(size);
            return self.resume().await;
        }
        // Only growth counts, so a new shell can make room, and a disk that others have filled pauses nobody.
        let is_first_look = self.baseline.is_none();
        let has_grown = size > self.baseline.get_or_insert(size).saturating_add(room.slack());
        if has_grown || is_first_look && size >= room.limit {
            self.baseline = Some(size);
            self.pause(room.shortage(size)).await?;
        }
        Ok(())
    }

    async fn pause(&mut self, why: String) -> Result<()> {
        let (core, task, sockets) = (self.core, self.sandbox_dir.task(), self.sockets.clone());
        tokio::task::spawn_blocking(move || pause::pause(&sockets)).await.map_err(Error::internal)?;
        if self.question.is_some() {
            return Ok(());
        }
        let id: GateId = ids::handle('g', &task, &ids::fresh::<String>());
        self.question = Some(id.clone());
        // On a disk with no room at all, only this node knows.
        let _ = tokio::fs::write(self.sockets.join(PAUSED_FILE), id.as_str()).await;
        audit::record(&core.home, "sandbox_paused", json!({"task_id": task, "reason": why})).await;
        if delegation::end_for_want_of_room(core, &task, &why).await? {
            return Ok(());
        }
        let gate = Gate {
            id,
            tab: TabId::first(),
            question: format!("{why} It is paused until there is room."),
            options: Vec::new(),
            recommend: None,
            context: Some(format!(
                "Delete files in {}, free the disk, or raise sandbox.diskGb.",
                self.sandbox_dir.root().display()
            )),
            raised_at: time::now(),
            state: Default::default(),
        };
        core.store.supervise(&task, |it| it.raise(gate)).await
    }

    async fn resume(&mut self) -> Result<()> {
        let Some(id) = self.question.take() else { return Ok(()) };
        let sockets = self.sockets.clone();
        tokio::task::spawn_blocking(move || pause::resume(&sockets)).await.map_err(Error::internal)?;
        let _ = tokio::fs::remove_file(self.sockets.join(PAUSED_FILE)).await;
        // It may have been answered.
        self.core.store.supervise(&self.sandbox_dir.task(), move |it| drop(it.gate(&id).map(Gate::withdraw))).await
    }
}

/// The bytes of all the sandbox's files, and of those that it keeps open after deleting them. Blocks.
fn measure(sandbox_dir: &SandboxDir, sockets: &Path) -> u64 {
    let (mut seen, mut blocks) = (HashSet::new(), 0);
    let mut pending = vec![sandbox_dir.root().to_owned(), sandbox_dir.for_verifying().root().to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            match std::fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) => tracing::debug!(path = %path.display(), "its size is not known: {cause}"),
            }
        }
        if found.nlink() == 1 || seen.insert(found.ino()) {
            blocks += found.blocks();
        }
    }
    let disk = sandbox_dir.root().metadata().ok().map(|root| root.dev());
    for file in pause::open_files(sockets).iter().flat_map(|link| link.metadata()) {
        if file.nlink() == 0 && Some(file.dev()) == disk && seen.insert(file.ino()) {
            blocks += file.blocks();
        }
    }
    blocks * BLOCK_BYTES
}
