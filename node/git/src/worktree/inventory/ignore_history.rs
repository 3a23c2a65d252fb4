//! Remembers what was ignored at a worktree's last checkpoint, and the names that any checkpoint has held.
//!
//! An editor replaces a file to save it, and a file or its folder may be renamed. So an entry is recognized by its
//! path, by its inode, and by its name in its folder's inode. Only hashes are stored, because a sandbox can read the
//! file.

use std::io::Write;

use sha2::{Digest, Sha256};

use super::is_tool_made;
use crate::worktree::mounts;
use crate::worktree::prelude::*;

const FILE: &str = "rove-once-ignored";
const MAX_BYTES: usize = 64 << 20;
const MAX_WORK_NAMES: usize = 100_000;
/// Limits the listing of ignored folders, which a prompt waits for. Further files are judged by their age alone.
const MAX_NAMES: usize = 10_000;
const MAX_NAMES_IN_A_FOLDER: usize = 1_000;

/// A hash whose first byte is its [`KeyKind`].
type NameHash = [u8; 8];

#[derive(Clone, Copy)]
enum KeyKind {
    IgnoredPath,
    IgnoredInode,
    IgnoredInFolder,
    WorkPath,
}

fn key(kind: KeyKind, bytes: &[u8]) -> NameHash {
    let mut key: NameHash = Sha256::digest(bytes).first_chunk().copied().unwrap_or_default();
    key[0] = kind as u8;
    key
}

/// A folder has the same key with and without a trailing slash.
fn path_key(kind: KeyKind, path: &Path) -> NameHash {
    key(kind, path.components().as_path().as_os_str().as_bytes())
}

/// An inode's number alone would not do, since it is soon used again.
fn inode_key(place: &Path) -> Option<NameHash> {
    let found = place.components().as_path().symlink_metadata().ok()?;
    let made = found.created().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(key(KeyKind::IgnoredInode, format!("{} {}", found.ino(), made.as_nanos()).as_bytes()))
}

fn in_folder_key(folder: NameHash, name: &OsStr) -> NameHash {
    key(KeyKind::IgnoredInFolder, &[&folder, name.as_bytes()].concat())
}

/// The keys that `path` would have if it were ignored.
fn keys_of(root: &Path, path: &Path) -> impl Iterator<Item = NameHash> {
    let in_folder = || Some(in_folder_key(inode_key(&root.join(path.parent()?))?, path.file_name()?));
    [Some(path_key(KeyKind::IgnoredPath, path)), inode_key(&root.join(path)), in_folder()].into_iter().flatten()
}

/// When a file was created. If the file system does not record that, every file counts as old.
pub(super) fn made_at(file: &Path) -> SystemTime {
    file.symlink_metadata().and_then(|found| found.created()).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub(super) struct IgnoreHistory {
    keys: HashSet<NameHash>,
    /// When the listing was made, which is stored as the record file's modification time.
    pub at: SystemTime,
    has_ignored: bool,
    /// Cached answers, so that a folder that many files share is checked once.
    looked_at: HashMap<PathBuf, bool>,
}

impl IgnoreHistory {
    /// Blocks.
    pub(super) fn read(git_dir: &Path) -> io::Result<Self> {
        let (at, bytes) = match rove_os::sandbox::open(&git_dir.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => (SystemTime::UNIX_EPOCH, Vec::new()),
            Err(error) => return Err(error),
            Ok(file) => (file.metadata()?.modified()?, rove_proto::limits::read(file, MAX_BYTES)?),
        };
        let keys: HashSet<NameHash> = bytes.as_chunks().0.iter().copied().collect();
        Ok(Self { has_ignored: !keys.iter().all(is_work), keys, at, looked_at: HashMap::new() })
    }

    fn was_ignored(&mut self, root: &Path, path: &Path) -> bool {
        let look = || keys_of(root, path).any(|key| self.keys.contains(&key));
        self.has_ignored && *self.looked_at.entry(path.to_owned()).or_insert_with(look)
    }

    /// The ignored file or folder that covered `path`, if `path` existed while that was ignored. Blocks.
    pub(super) fn entry_of<'a>(&mut self, root: &Path, path: &'a Path) -> Option<&'a Path> {
        let entry = path.ancestors().filter(|it| *it != Path::new("") && self.was_ignored(root, it)).last()?;
        // The file may have been renamed back from a name such as `main.rs.bak`.
        let is_renamed = !self.keys.contains(&path_key(KeyKind::IgnoredPath, entry));
        if is_renamed && self.keys.contains(&path_key(KeyKind::WorkPath, path)) {
            return None;
        }
        let rules = entry.ancestors().filter_map(|folder| disk::changed_at(&root.join(folder).join(".gitignore")));
        let is_old = self.was_ignored(root, path) || made_at(&root.join(path)) <= rules.fold(self.at, SystemTime::max);
        is_old.then_some(entry)
    }
}

fn is_work(key: &NameHash) -> bool {
    key[0] == KeyKind::WorkPath as u8
}

/// Notes what was `ignored` at the time `at`, and adds `work` to the names that checkpoints have held.
pub(in crate::worktree) async fn remember(
    worktree: &Repo,
    ignored: Vec<PathBuf>,
    work: Vec<PathBuf>,
    at: SystemTime,
) -> Result<()> {
    let git_dir = worktree.git_dir().to_owned();
    let saved = disk::run(worktree.root(), move |root| {
        let earlier = IgnoreHistory::read(&git_dir)?.keys.into_iter().filter(is_work);
        let work = work.iter().map(|path| path_key(KeyKind::WorkPath, path));
        let mut keys: HashSet<_> = work.chain(earlier).take(MAX_WORK_NAMES).collect();
        keys.extend(ignored.iter().flat_map(|entry| keys_of(root, entry)));

        let is_folder = |path: &&PathBuf| path.as_os_str().as_bytes().ends_with(b"/");
        let folders: Vec<_> = ignored.iter().filter(is_folder).filter(|it| !is_tool_made(&root.join(it))).collect();
        let mounted = mounts::within(root);
        let room = (MAX_NAMES / folders.len().max(1)).min(MAX_NAMES_IN_A_FOLDER);
        keys.extend(folders.into_iter().flat_map(|folder| first_names(root, folder, room, &mounted)));

        let mut draft = tempfile::NamedTempFile::new_in(&git_dir)?;
        draft.write_all(Vec::from_iter(keys).as_flattened())?;
        File::set_modified(draft.as_file(), at)?;
        Ok(draft.persist(git_dir.join(FILE)).map(drop)?)
    });
    saved.await.describe("note the ignored files")
}

/// The keys of the files nearest to the `top`, among `room` entries.
fn first_names(root: &Path, top: &Path, mut room: usize, mounted: &[PathBuf]) -> Vec<NameHash> {
    let (mut keys, mut folders) = (Vec::new(), VecDeque::from([top.to_owned()]));
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        let place = root.join(&folder);
        if disk::is_within(&folder, mounted) || is_tool_made(&place) {
            continue;
        }
        let Some(inode) = inode_key(&place) else { continue };
        for child in fs::read_dir(place).into_iter().flatten().flatten().take(room) {
            room -= 1;
            match child.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => folders.push_back(folder.join(child.file_name())),
                false => keys.push(in_folder_key(inode, &child.file_name())),
            }
        }
    }
    keys
}
