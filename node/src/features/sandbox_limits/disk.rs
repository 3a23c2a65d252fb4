//! Keeps a sandbox from filling the disk.
//!
//! Quotas need root. So the kernel limits the size of each file, and a watcher pauses a sandbox whose total
//! is too large.

use rove_os::sandbox::pause;
use rove_proto::ids::GateId;

use crate::features::delegation;
use crate::features::prelude::*;
use crate::model::supervision::Gate;

const BLOCK_BYTES: u64 = 512;
/// A tenth of the disk stays free for everything else, up to this much.
const MAX_RESERVE_BYTES: u64 = 2_000_000_000;
/// The watcher checks again before a sandbox that writes this fast could use up its space.
const MAX_BYTES_PER_SECOND: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// The shortest pause while nothing is being written.
const IDLE_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// With the signal ignored, a write past the limit fails and its program lives.
const LIMIT_FILES: &str = r#"trap '' XFSZ; ulimit -f "$0" 2>/dev/null; exec "$@""#;
/// A file beside the sandbox's sockets. It holds the gate's id, and tells the next node that the sandbox is paused.
const PAUSED_FILE: &str = "paused";

/// All sizes are in bytes.
#[derive(Clone, Copy)]
struct DiskSpace {
    limit: u64,
    free: u64,
    reserve: u64,
}

impl DiskSpace {
    async fn of(limit_gb: f64, sandbox_dir: &SandboxDir) -> Result<Self> {
        let root = sandbox_dir.root().to_owned();
        let check =
            move || rustix::fs::statvfs(&root).map_err(std::io::Error::from).describe("read the disk's free space");
        let disk = blocking(check).await?;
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

/// A command prefix that keeps any one file within the sandbox's space, however fast it is written.
pub(crate) async fn file_limit(settings: &Settings, sandbox_dir: &SandboxDir) -> Result<[String; 4]> {
    let space = DiskSpace::of(settings.get(settings::SANDBOX_DISK_GB)?, sandbox_dir).await?;
    let bytes = space.limit.min(space.free.saturating_sub(space.reserve / 2).max(space.reserve / 4));
    Ok(["/bin/sh".into(), "-c".into(), LIMIT_FILES.into(), (bytes / BLOCK_BYTES).max(1).to_string()])
}

struct DiskWatcher {
    core: &'static Core,
    sandbox_dir: SandboxDir,
    sockets: PathBuf,
    /// The sandbox's size when it was last measured.
    size: Option<u64>,
    /// The size that growth is counted from.
    baseline: Option<u64>,
    free: u64,
    /// How much the disk has filled since the last measurement. The sandbox cannot have grown by more.
    written: u64,
    question: Option<GateId>,
}

/// Runs for as long as the sandbox is open.
pub(crate) async fn watch(core: &'static Core, sandbox_dir: SandboxDir, sockets: PathBuf) {
    let question = tokio::fs::read_to_string(sockets.join(PAUSED_FILE)).await.ok().map(GateId::from);
    let mut watch =
        DiskWatcher { core, sandbox_dir, sockets, size: None, baseline: None, free: 0, written: 0, question };
    loop {
        let pause = watch.check().await.unwrap_or_else(|cause| {
            tracing::debug!(task = %watch.sandbox_dir.task(), "cannot watch its disk use: {cause}");
            LONGEST_PAUSE
        });
        sleep(pause).await;
    }
}

impl DiskWatcher {
    /// Returns how long to wait before the next check. Files are measured only if space may be short.
    async fn check(&mut self) -> Result<Duration> {
        // The watcher keeps going even if the settings cannot be read.
        let limit = Settings::read_unattended(&self.core.home, settings::SANDBOX_DISK_GB).await;
        let space = DiskSpace::of(limit, &self.sandbox_dir).await?;
        let taken = self.free.saturating_sub(space.free);
        self.written = self.written.saturating_add(taken);
        self.free = space.free;
        let may_be_short = self.size.is_none_or(|size| self.written > space.left(size).max(space.slack()));
        if may_be_short || self.question.is_some() {
            let (sandbox_dir, sockets) = (self.sandbox_dir.clone(), self.sockets.clone());
            let size = blocking(move || Ok(measure(&sandbox_dir, &sockets))).await?;
            (self.size, self.written) = (Some(size), 0);
            self.enforce(space, size).await?;
        }
        let left = space.left(self.size.unwrap_or(0).saturating_add(self.written));
        let shortest = if taken > 0 { SHORTEST_PAUSE } else { IDLE_PAUSE };
        let pause = Duration::from_secs_f64(left as f64 / MAX_BYTES_PER_SECOND).clamp(shortest, LONGEST_PAUSE);
        Ok(if self.question.is_some() { LONGEST_PAUSE } else { pause })
    }

    async fn enforce(&mut self, space: DiskSpace, size: u64) -> Result<()> {
        if space.left(size) > 0 {
            self.baseline = Some(size);
            return self.resume().await;
        }
        // Only growth counts, so a new shell can free space, and a disk that others have filled pauses no sandbox.
        let is_first_check = self.baseline.is_none();
        let has_grown = size > self.baseline.get_or_insert(size).saturating_add(space.slack());
        if has_grown || is_first_check && size >= space.limit {
            self.baseline = Some(size);
            self.pause(space.shortage(size)).await?;
        }
        Ok(())
    }

    async fn pause(&mut self, why: String) -> Result<()> {
        let core = self.core;
        let task = self.sandbox_dir.task();
        let sockets = self.sockets.clone();
        tokio::task::spawn_blocking(move || pause::pause(&sockets)).await.map_err(Error::internal)?;
        if self.question.is_some() {
            return Ok(());
        }
        let id: GateId = ids::handle('g', &task, &ids::fresh::<String>());
        self.question = Some(id.clone());
        // If the disk is too full for this file, only this node knows of the pause.
        let _ = tokio::fs::write(self.sockets.join(PAUSED_FILE), id.as_str()).await;
        audit::record(&core.home, "sandbox_paused", json!({"task_id": task, "reason": why})).await;
        if delegation::fail_for_full_disk(core, &task, &why).await? {
            return Ok(());
        }
        let root = self.sandbox_dir.root().display();
        let gate = Gate {
            id,
            tab: TabId::first(),
            question: format!("{why} It is paused until there is room."),
            options: Vec::new(),
            recommend: None,
            context: Some(format!("Delete files in {root}, free the disk, or raise sandbox.diskGb.")),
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
        // The gate may have been answered already.
        self.core.store.supervise(&self.sandbox_dir.task(), move |it| drop(it.gate(&id).map(Gate::withdraw))).await
    }
}

/// The size in bytes of the sandbox's files, including deleted files that are still open. Blocks.
fn measure(sandbox_dir: &SandboxDir, sockets: &Path) -> u64 {
    let (mut seen, mut blocks) = (HashSet::new(), 0);
    let mut pending = vec![sandbox_dir.root().to_owned(), sandbox_dir.for_verifying().root().to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            match fs::read_dir(&path) {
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
