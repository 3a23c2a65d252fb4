//! Measures the disk space that a worktree takes, as `du` counts it.

use super::mounts;
use crate::worktree::prelude::*;

const BLOCK_BYTES: u64 = 512;

pub async fn usage(git: &Git, folder: &Path) -> pb::CheckoutUsage {
    let exists = tokio::fs::try_exists(folder).await.ok();
    let (bytes, ignored_bytes) = match exists {
        None => (None, None),
        Some(false) => (Some(0), Some(0)),
        Some(true) => measure(git, folder).await,
    };
    pb::CheckoutUsage { path: folder.to_string_lossy().into_owned(), exists, bytes, ignored_bytes }
}

async fn measure(git: &Git, folder: &Path) -> (Option<u64>, Option<u64>) {
    let list = git.read(folder, "ls-files").args(["-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    let listed = list.paths().await.ok();
    let ignored: HashSet<_> = listed.iter().flatten().map(|name| folder.join(name)).collect();
    let (all, ignored) = disk::run(folder, move |root| walk(root, &ignored)).await.ok().unzip();
    (all, ignored.filter(|_| listed.is_some()))
}

/// Blocks.
pub(super) fn bytes_in(folder: &Path) -> io::Result<u64> {
    walk(folder, &HashSet::new()).map(|(all, _)| all)
}

/// The bytes of everything but mounts, and the part of that which is at or below one of `ignored`.
fn walk(root: &Path, ignored: &HashSet<PathBuf>) -> io::Result<(u64, u64)> {
    let (mut all, mut of_ignored, mut linked) = (0, 0, HashSet::new());
    let mut pending = vec![(root.join("."), false)];
    let mounted: Vec<_> = mounts::within(root).iter().map(|mount| root.join(mount)).collect();
    while let Some((path, is_below_ignored)) = pending.pop() {
        if mounted.contains(&path) {
            continue;
        }
        let Some(metadata) = path.symlink_metadata().if_found()? else { continue };
        let is_ignored = is_below_ignored || ignored.contains(&path);
        if metadata.is_dir() {
            pending.extend(disk::children(&path)?.iter().map(|child| (child.path(), is_ignored)));
        } else if metadata.nlink() > 1 && !linked.insert((metadata.dev(), metadata.ino())) {
            continue;
        }
        let bytes = metadata.blocks() * BLOCK_BYTES;
        all += bytes;
        of_ignored += if is_ignored { bytes } else { 0 };
    }
    Ok((all, of_ignored))
}
