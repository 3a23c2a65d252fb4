//! Saves files by renaming them into a private folder, which takes no time or space and keeps them out of git.

use std::fs::Permissions;

use super::places::PlaceKind;
use super::{Salvage, places};
use crate::worktree::naming;
use crate::worktree::prelude::*;

pub(super) const SALVAGE: &str = "salvage";

/// Records where a salvaged folder came from, in a hidden file beside that folder.
#[derive(Serialize, Deserialize)]
pub(super) struct SalvageLabel {
    pub repo: PathBuf,
    pub branch: String,
}

impl SalvageLabel {
    pub(super) fn file_of(folder: &Path) -> PathBuf {
        disk::beside(folder, "json")
    }
}

pub(in crate::worktree) struct Moved {
    pub to: PathBuf,
    /// Why some of the files are still where they were.
    pub failure: Option<io::Error>,
}

impl Salvage {
    /// Moves `paths`, which are relative to `from`, into a new folder. The empty path stands for `from` itself.
    ///
    /// The new folder is in Rove's state folder, or in `fallback` if that is on another disk.
    pub(in crate::worktree) async fn move_files(
        &self,
        git: &Git,
        repo: &Path,
        from: &Path,
        paths: Vec<PathBuf>,
        fallback: PathBuf,
    ) -> Result<Moved> {
        let own_name = naming::slug(&naming::words(&from.file_name().unwrap_or_default().to_string_lossy()));
        let name = format!("{}-{own_name}", self.name.replace('/', "-"));
        let (git, label) = (git.clone(), SalvageLabel { repo: repo.to_owned(), branch: self.branch.clone() });
        let moved = disk::run(from, move |from| {
            move_into(&git.state(SALVAGE), &name, &label, from, &paths).or_else(|_| {
                places::note(&git, PlaceKind::Folder, &fallback)?;
                move_into(&fallback, &name, &label, from, &paths)
            })
        });
        moved.await.describe(format!("move files of {} to safety", from.display()))
    }
}

/// Fails only if nothing has moved.
fn move_into(parent: &Path, name: &str, label: &SalvageLabel, from: &Path, paths: &[PathBuf]) -> io::Result<Moved> {
    let to = new_folder(parent, name)?;
    let (mut folders, mut failure) = (BTreeSet::new(), None);
    for path in paths {
        let (source, target): (PathBuf, PathBuf) =
            (from.join(path).components().collect(), to.join(path).components().collect());
        let folder = target.parent().unwrap_or(parent);
        match fs::create_dir_all(folder).and_then(|()| fs::rename(&source, &target)) {
            Ok(()) => folders.extend(folder.ancestors().take_while(|it| it.starts_with(parent)).map(Path::to_owned)),
            Err(cause) if folders.is_empty() => return disk::delete(&to).and(Err(cause)),
            Err(cause) => failure = Some(cause),
        }
    }
    let secure_and_sync = || {
        fs::set_permissions(&to, Permissions::from_mode(0o700))?;
        folders.iter().rev().map(PathBuf::as_path).chain(parent.parent()).try_for_each(disk::sync)
    };
    let failure = failure.or(secure_and_sync().err());
    // On a full disk the files matter more than their label.
    let _ = serde_json::to_vec(label).map(|label| replace_durably(&SalvageLabel::file_of(&to), &label));
    Ok(Moved { to, failure })
}

/// Makes an empty folder in `parent`, under `name` or a numbered one like it.
pub(super) fn new_folder(parent: &Path, name: &str) -> io::Result<PathBuf> {
    disk::create_private(parent)?;
    for folder in naming::numbered(name, "-").map(|name| parent.join(name)) {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
