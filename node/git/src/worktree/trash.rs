//! Deletes folders in the background. The caller waits only for a rename, and the next node finishes after a crash.

use std::thread;

use tempfile::TempDir;

use super::{mounts, shown, some_of};
use crate::worktree::prelude::*;

const TRASH: &str = "trash";
/// The extension of a folder that is being deleted on its own disk. A file in the trash says where it is.
const REMOVING: &str = "removing";

/// Takes `folder` away at once, and deletes it in the background. Returns the mounts that will be left of it.
pub(super) async fn discard(git: &Git, folder: &Path) -> Result<Option<pb::Residue>> {
    let trash = git.state(TRASH);
    disk::run(folder, move |folder| move_away(folder, &trash)).await.describe(format!("remove {}", folder.display()))
}

fn move_away(folder: &Path, trash: &Path) -> io::Result<Option<pb::Residue>> {
    if folder.symlink_metadata().is_err() {
        return Ok(None);
    }
    let (name, mounted) = (ids::fresh::<String>(), mounts::within(folder));
    if !mounted.is_empty() {
        // The folder stays out of the trash, which would later delete the files that a mount was hiding.
        let place = disk::beside(folder, &format!("{name}.mounted"));
        fs::rename(folder, &place)?;
        let reason = format!("something is mounted at {}, and was left alone", some_of(&shown(&mounted)));
        let residue = pb::Residue { path: place.display().to_string(), reason };
        in_background(move || disk::delete_around(&place, &mounted));
        return Ok(Some(residue));
    }
    let entry = trash.join(&name);
    if disk::create_private(trash).and_then(|()| fs::rename(folder, &entry)).is_ok() {
        in_background(move || delete(&entry));
        return Ok(None);
    }
    let place = disk::beside(folder, &format!("{name}.{REMOVING}"));
    // A full disk must not stop the removal that would make room on it.
    let noted = fs::write(&entry, place.as_os_str().as_bytes());
    fs::rename(folder, &place)?;
    in_background(move || if noted.is_ok() { delete(&entry) } else { disk::delete(&place) });
    Ok(None)
}

fn delete(entry: &Path) -> io::Result<()> {
    if !entry.symlink_metadata()?.is_file() {
        return disk::delete(entry);
    }
    let elsewhere = path_from(&fs::read(entry)?);
    // A crash may have left only the start of the path.
    if elsewhere.extension().is_some_and(|extension| extension == REMOVING) {
        disk::delete(&elsewhere)?;
    }
    fs::remove_file(entry)
}

/// Uses its own thread, because a node that is stopping waits for the runtime's threads.
fn in_background(delete: impl FnOnce() -> io::Result<()> + Send + 'static) {
    let warn = |cause| tracing::warn!("some removed files are not deleted yet: {cause}");
    thread::Builder::new().spawn(move || delete().unwrap_or_else(warn)).map(drop).unwrap_or_else(warn);
}

/// A private folder that is deleted when dropped, or else by the next node. Blocks.
pub(super) fn scratch_folder(git: &Git) -> io::Result<TempDir> {
    let trash = git.state(TRASH);
    disk::create_private(&trash)?;
    tempfile::Builder::new().prefix("scratch-").tempdir_in(trash)
}

/// Starts deleting what the previous node left. Call it before this node puts anything in the trash.
pub async fn empty(home: &Home) {
    let left = disk::run(&home.state(TRASH), disk::children).await.unwrap_or_default();
    let left: Vec<PathBuf> = left.iter().map(fs::DirEntry::path).collect();
    if !left.is_empty() {
        // Every entry is tried, even if an earlier one fails.
        in_background(move || left.iter().map(|entry| delete(entry)).collect::<Vec<_>>().into_iter().collect());
    }
}
