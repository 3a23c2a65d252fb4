//! Records the files that Rove copied into a worktree. A copy that nobody has changed is not work.

use std::fs::{DirEntry, Metadata};

use super::disposable::is_tool_made;
use crate::worktree::Checkout;
use crate::worktree::prelude::*;

/// The record is in the worktree's git folder, so it is removed along with the worktree.
const FILE: &str = "rove-copies";
/// Begins the first entry of a fork's record.
const ORIGINAL: &str = "from ";
const MAX_BYTES: usize = 256 << 20;

pub(super) struct CopyRecord {
    /// For a fork, the worktree that was copied. Nothing could recreate its files, so a copy is disposable only while
    /// the original exists.
    original: Option<PathBuf>,
    stamps: HashSet<Vec<u8>>,
}

impl CopyRecord {
    /// Without a record, every file counts as work.
    pub(super) fn read(git_dir: &Path) -> Self {
        let record = rove_os::sandbox::read(&git_dir.join(FILE), MAX_BYTES).unwrap_or_default();
        let original = nul_separated(&record).next().and_then(|first| first.strip_prefix(ORIGINAL.as_bytes()));
        Self { original: original.map(path_from), stamps: nul_separated(&record).map(<[u8]>::to_vec).collect() }
    }

    pub(super) fn has_unchanged(&self, path: &Path, file: &Metadata) -> bool {
        !self.stamps.is_empty()
            && entry(path, file, self.original.as_deref()).is_some_and(|entry| self.stamps.contains(&entry))
    }
}

/// The stamp of a copy, and of the file in `original`. `None` if that has gone, or has changed since it was copied.
fn entry(path: &Path, file: &Metadata, original: Option<&Path>) -> Option<Vec<u8>> {
    let Some(original) = original else { return Some(stamp(path, file)) };
    let source = original.join(path).symlink_metadata().ok()?;
    let is_older = (source.ctime(), source.ctime_nsec()) <= (file.ctime(), file.ctime_nsec());
    is_older.then(|| [stamp(Path::new(""), &source), stamp(path, file)].concat())
}

/// No program can change a file and put its `ctime` back.
fn stamp(path: &Path, file: &Metadata) -> Vec<u8> {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    [format!("{} {} {times:?} ", file.ino(), file.len()).as_bytes(), path.as_os_str().as_bytes()].concat()
}

/// Call it as soon as `copied`, which are relative to the worktree, are in place.
pub async fn record(repo: &Repo, checkout: &Checkout, copied: Vec<PathBuf>) {
    write(repo, checkout, copied, None).await;
}

/// Like [`record`], for a worktree that is entirely a copy of the one at `original`.
pub async fn record_fork(repo: &Repo, checkout: &Checkout, original: &Path) {
    write(repo, checkout, vec![PathBuf::new()], Some(original.to_owned())).await;
}

async fn write(repo: &Repo, checkout: &Checkout, copied: Vec<PathBuf>, original: Option<PathBuf>) {
    if copied.is_empty() {
        return;
    }
    let recorded = async {
        let file = checkout.open(repo).await.map_err(|cause| io::Error::other(cause.to_string()))?.git_dir().join(FILE);
        disk::run(&checkout.path, move |root| replace_durably(&file, &stamps(root, copied, original.as_deref())?)).await
    };
    if let Err(cause) = recorded.await {
        tracing::warn!(path = %checkout.path.display(), "the copied files will count as work: {cause}");
    }
}

fn stamps(root: &Path, mut pending: Vec<PathBuf>, original: Option<&Path>) -> io::Result<Vec<u8>> {
    let mut stamps = Vec::new();
    if let Some(original) = original {
        stamps.extend_from_slice(ORIGINAL.as_bytes());
        stamps.extend_from_slice(original.as_os_str().as_bytes());
        stamps.push(0);
    }
    while let Some(path) = pending.pop() {
        let place = root.join(&path);
        let Ok(metadata) = place.symlink_metadata() else { continue };
        if metadata.is_file() {
            stamps.extend(entry(&path, &metadata, original).unwrap_or_default());
            stamps.push(0);
        } else if metadata.is_dir() && (place == root || !is_tool_made(&place)) {
            pending.extend(disk::children(&place)?.iter().map(DirEntry::file_name).map(|name| path.join(name)));
        }
    }
    Ok(stamps)
}
