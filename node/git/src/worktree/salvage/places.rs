//! Remembers where salvage was put, since a repository may be forgotten and a worktree may be on any disk.

use sha2::{Digest, Sha256};

use crate::worktree::prelude::*;

/// A folder with one file for each place, which holds the place's path.
const PLACES: &str = "salvage-places";

#[derive(Clone, Copy)]
pub(super) enum PlaceKind {
    Repo,
    /// A folder of salvaged folders.
    Folder,
}

impl PlaceKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Repo => "repo-",
            Self::Folder => "folder-",
        }
    }
}

/// Blocks.
pub(super) fn note(git: &Git, kind: PlaceKind, place: &Path) -> io::Result<()> {
    let (folder, path) = (git.state(PLACES), place.as_os_str().as_bytes());
    let file = folder.join(format!("{}{}", kind.prefix(), hex::encode(&Sha256::digest(path)[..8])));
    if file.exists() { Ok(()) } else { disk::create_private(&folder).and_then(|()| replace_durably(&file, path)) }
}

/// Leaves out a place that was deleted, but not one whose whole disk is unmounted. Blocks.
pub(super) fn all(git: &Git, kind: PlaceKind) -> io::Result<Vec<PathBuf>> {
    let mut places = Vec::new();
    for file in disk::children(&git.state(PLACES))? {
        if file.file_name().as_bytes().starts_with(kind.prefix().as_bytes()) {
            places.push(path_from(&fs::read(file.path())?));
        }
    }
    places.retain(|place| place.exists() || !place.parent().is_some_and(Path::exists));
    Ok(places)
}
