//! What was ignored at a worktree's last checkpoint.
//!
//! Each entry is known by its name, since an editor replaces a file to save it, and by its inode, since it may be
//! renamed. Only hashes are stored, because a sandbox can read the file.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rove_proto::{Describe, Result};
use sha2::{Digest, Sha256};

use super::is_tool_made;
use crate::git::Repo;
use crate::workspace::{disk, mounts};

const FILE: &str = "rove-once-ignored";
const MAX_BYTES: usize = 64 << 20;
/// A prompt waits for the listing. The files beyond these are known by their age alone.
const MAX_NAMES_IN_A_FOLDER: usize = 1_000;

type Key = [u8; 8];

fn key(bytes: &[u8]) -> Key {
    Sha256::digest(bytes).first_chunk().copied().unwrap_or_default()
}

/// A folder's is the same with and without a slash at its end.
fn name_key(path: &Path) -> Key {
    key(path.components().as_path().as_os_str().as_bytes())
}

/// An inode's number alone would not do, since it is soon used again. No name has a NUL.
fn inode_key(place: &Path) -> Option<Key> {
    let found = place.components().as_path().symlink_metadata().ok()?;
    let made = found.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(key(format!("\0{} {}", found.ino(), made.as_nanos()).as_bytes()))
}

/// Where a file system keeps no such time, every file counts as old.
pub(super) fn made_at(file: &Path) -> SystemTime {
    file.symlink_metadata().and_then(|found| found.created()).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub(super) struct Noted {
    keys: HashSet<Key>,
    /// The time of the listing, which is that of its file.
    pub at: SystemTime,
    /// Many files share a folder, which is looked at once.
    looked_at: HashMap<PathBuf, bool>,
}

impl Noted {
    /// Blocks.
    pub(super) fn read(git_dir: &Path) -> io::Result<Self> {
        let (at, bytes) = match crate::jail::open(&git_dir.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => (SystemTime::UNIX_EPOCH, Vec::new()),
            Err(error) => return Err(error),
            Ok(file) => (file.metadata()?.modified()?, rove_proto::limits::read(file, MAX_BYTES)?),
        };
        Ok(Self { keys: bytes.as_chunks().0.iter().copied().collect(), at, looked_at: HashMap::new() })
    }

    fn has(&mut self, root: &Path, path: &Path) -> bool {
        let is_known = |key: Key| self.keys.contains(&key);
        let look = || is_known(name_key(path)) || inode_key(&root.join(path)).is_some_and(is_known);
        !self.keys.is_empty() && *self.looked_at.entry(path.to_owned()).or_insert_with(look)
    }

    /// The entry that `path` was ignored by, if it was there while that held. Blocks.
    pub(super) fn entry_of<'a>(&mut self, root: &Path, path: &'a Path) -> Option<&'a Path> {
        let entry = path.ancestors().filter(|it| *it != Path::new("") && self.has(root, it)).last()?;
        let rules = entry.ancestors().filter_map(|folder| disk::changed_at(&root.join(folder).join(".gitignore")));
        (self.has(root, path) || made_at(&root.join(path)) <= rules.fold(self.at, SystemTime::max)).then_some(entry)
    }
}

/// Notes what was `ignored` at the time `at`.
pub(in crate::workspace) async fn remember(worktree: &Repo, ignored: Vec<PathBuf>, at: SystemTime) -> Result<()> {
    let git_dir = worktree.git_dir().to_owned();
    let noted = disk::at(worktree.root(), move |root| {
        let (mut keys, mounted) = (Vec::new(), mounts::within(root));
        for entry in &ignored {
            keys.extend([name_key(entry)].into_iter().chain(inode_key(&root.join(entry))));
            keys.extend(first_files(root, entry, &mounted).iter().map(|file| name_key(file)));
        }
        let mut draft = tempfile::NamedTempFile::new_in(&git_dir)?;
        draft.write_all(keys.as_flattened())?;
        File::set_modified(draft.as_file(), at)?;
        Ok(draft.persist(git_dir.join(FILE)).map(drop)?)
    });
    noted.await.describe("note the ignored files")
}

/// The files nearest to the top of `entry`, if that is a folder which no tool made.
fn first_files(root: &Path, entry: &Path, mounted: &[PathBuf]) -> Vec<PathBuf> {
    let is_folder = root.join(entry.components().as_path()).symlink_metadata().is_ok_and(|found| found.is_dir());
    let (mut files, mut room) = (Vec::new(), MAX_NAMES_IN_A_FOLDER);
    let mut folders = VecDeque::from_iter(is_folder.then(|| entry.to_owned()));
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        if disk::is_within(&folder, mounted) || is_tool_made(&root.join(&folder)) {
            continue;
        }
        for child in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten().take(room) {
            room -= 1;
            match child.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => folders.push_back(folder.join(child.file_name())),
                false => files.push(folder.join(child.file_name())),
            }
        }
    }
    files
}
