//! The record of the files that Rove copied into a worktree. While nobody has changed one, it holds no work.

use std::collections::HashSet;
use std::fs::{DirEntry, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::disposable::is_tool_made;
use crate::git::{Repo, nul_separated};
use crate::workspace::{Checkout, disk};

/// In the worktree's git folder, and so gone with it.
const FILE: &str = "rove-copies";
const MAX_BYTES: usize = 256 << 20;

pub(super) struct Copies(HashSet<Vec<u8>>);

impl Copies {
    /// Without a record, every file counts as work.
    pub(super) fn read(git_dir: &Path) -> Self {
        let stamps = crate::jail::read(&git_dir.join(FILE), MAX_BYTES).unwrap_or_default();
        Self(nul_separated(&stamps).map(<[u8]>::to_vec).collect())
    }

    pub(super) fn has_unchanged(&self, path: &Path, file: &Metadata) -> bool {
        !self.0.is_empty() && self.0.contains(&stamp(path, file))
    }
}

/// No program can change a file and put its `ctime` back.
fn stamp(path: &Path, file: &Metadata) -> Vec<u8> {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    [format!("{} {} {times:?} ", file.ino(), file.len()).as_bytes(), path.as_os_str().as_bytes()].concat()
}

/// Call it as soon as `copied`, which are relative to the worktree, are in place. The empty path stands for all of it.
pub(crate) async fn record(repo: &Repo, checkout: &Checkout, copied: Vec<PathBuf>) {
    if copied.is_empty() {
        return;
    }
    let recorded = async {
        let file = checkout.open(repo).await.map_err(|cause| io::Error::other(cause.to_string()))?.git_dir().join(FILE);
        disk::at(&checkout.path, move |root| disk::replace(&file, &stamps(root, copied)?)).await
    };
    if let Err(cause) = recorded.await {
        tracing::warn!(path = %checkout.path.display(), "the copied files will count as work: {cause}");
    }
}

fn stamps(root: &Path, mut pending: Vec<PathBuf>) -> io::Result<Vec<u8>> {
    let mut stamps = Vec::new();
    while let Some(path) = pending.pop() {
        let place = root.join(&path);
        let Ok(metadata) = place.symlink_metadata() else { continue };
        if metadata.is_file() {
            stamps.extend(stamp(&path, &metadata));
            stamps.push(0);
        } else if metadata.is_dir() && (place == root || !is_tool_made(&place)) {
            pending.extend(disk::children(&place)?.iter().map(DirEntry::file_name).map(|name| path.join(name)));
        }
    }
    Ok(stamps)
}
