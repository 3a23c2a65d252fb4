//! Walks and deletes folders, never through a link or a mount. Most functions block; call them through [`run`] or
//! [`check`].

use std::fs::{DirBuilder, Permissions};
use std::io::Read;
use std::os::unix::fs::DirBuilderExt;

use rove_proto::user_text;
use rove_runtime::prelude::*;

use super::mounts;

/// A hidden name next to `path`, and so on its disk. No worktree's name starts with a dot.
pub(super) fn beside(path: &Path, purpose: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{purpose}", path.file_name().unwrap_or_default().display()))
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub(super) fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Sorts `paths`, and drops each one that lies in another.
pub(super) fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// `path` as git records it: the links above it are resolved, and it need not exist.
pub(super) fn real_place(path: &Path) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => parent.canonicalize().unwrap_or_else(|_| real_place(parent)).join(name),
        None => path.to_owned(),
    }
}

/// Reads a script or a list that the user keeps in a checkout, if it is there.
pub async fn read_user_file(file: &Path, most: usize) -> Result<Option<String>> {
    let refuse = |why: String| Error::new(Code::BadSettings, format!("cannot read {}: {why}", file.display()));
    match run(file, move |file| user_text::read(rove_os::sandbox::open(file)?, most)).await {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        // UTF-16 without a byte-order mark passes for UTF-8.
        Ok(text) if text.contains('\0') => Err(refuse("it holds a NUL, and so is not UTF-8 text".into())),
        read => read.map(Some).map_err(|cause| refuse(cause.to_string())),
    }
}

/// Whether nothing, or only an empty folder, is at `path`.
pub(super) fn is_vacant(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(metadata) => metadata.is_dir() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
        Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
    }
}

/// Whether `path` is something that git can store: a file or a link.
pub(super) fn is_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() || metadata.is_symlink())
}

/// When the file's contents or name last changed. Unlike the modification time, no program can set this.
pub(super) fn changed_at(path: &Path) -> Option<SystemTime> {
    let found = path.symlink_metadata().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?))
}

pub(super) fn is_checkout(folder: &Path) -> bool {
    let marker = folder.join(".git");
    if !marker.is_file() {
        return marker.join("HEAD").exists() || marker.join("objects").exists();
    }
    // Some tools leave an empty `.git` in their caches, to keep git out.
    let mut start = [0; 7];
    rove_os::sandbox::open(&marker).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"gitdir:"
}

/// The folders below `root` that have a `.git`, each after the one that holds it.
pub(super) fn with_git_entries(root: &Path) -> io::Result<Vec<PathBuf>> {
    let mounted: Vec<_> = mounts::within(root).iter().map(|mount| root.join(mount)).collect();
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in children(&folder)? {
            if entry.file_name() == ".git" {
                found.extend((folder != root).then(|| folder.clone()));
            } else if entry.file_type()?.is_dir() && !mounted.contains(&entry.path()) {
                pending.push(entry.path());
            }
        }
    }
    found.sort();
    Ok(found)
}

/// The git folders of the submodules that `git_dir` keeps, and of theirs.
pub(super) fn module_dirs(git_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut pending) = (Vec::new(), vec![git_dir.join("modules")]);
    while let Some(folder) = pending.pop() {
        if folder.join("HEAD").is_file() {
            pending.push(folder.join("modules"));
            found.push(folder);
        } else if folder.is_dir() {
            pending.extend(children(&folder)?.iter().map(fs::DirEntry::path));
        }
    }
    Ok(found)
}

/// The files at or below `path`, outside nested checkouts and `mounts`. All are relative to `root`.
pub(super) fn files_within(root: &Path, path: &Path, mounts: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![path.components().collect::<PathBuf>()]);
    if path.ancestors().skip(1).any(|above| is_file(&root.join(above))) {
        return Ok(files);
    }
    while let Some(path) = pending.pop() {
        let place = root.join(&path);
        if is_within(&path, mounts) {
            continue;
        }
        let Some(metadata) = place.symlink_metadata().if_found()? else { continue };
        if metadata.is_dir() && !is_checkout(&place) {
            pending.extend(children(&place)?.iter().map(|child| path.join(child.file_name())));
        } else if metadata.is_file() || metadata.is_symlink() {
            files.push(path);
        }
    }
    Ok(files)
}

/// The entries of `folder`, or none if it is gone. An error names the folder.
pub(super) fn children(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect).if_found().map(Option::unwrap_or_default);
    entries.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
}

/// Makes a folder, and any above it, that only the user can enter.
pub(super) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Flushes a file or a folder to disk, if it exists and its file system supports that.
pub(super) fn sync(path: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, NotADirectory, NotFound, Unsupported};
    match File::open(path).and_then(|file| file.sync_all()) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | InvalidInput | Unsupported) => Ok(()),
        other => other,
    }
}

/// Deletes a folder if it is there. It leaves whatever is mounted inside, and then fails.
pub(super) fn delete(folder: &Path) -> io::Result<()> {
    let mounted = if mounts::is_mount_point(folder) { vec![PathBuf::new()] } else { mounts::within(folder) };
    delete_around(folder, &mounted)?;
    let Some(mount) = mounted.first() else { return Ok(()) };
    Err(io::Error::other(format!("something is mounted at {}", folder.join(mount).display())))
}

/// Deletes all of `folder` but the `spared` paths, which are relative to it, and the folders that lead to them.
pub(super) fn delete_around(folder: &Path, spared: &[PathBuf]) -> io::Result<()> {
    if spared.is_empty() {
        return delete_all(folder);
    }
    if spared.contains(&PathBuf::new()) {
        return Ok(());
    }
    for child in children(folder)? {
        let below = spared.iter().filter_map(|path| path.strip_prefix(child.file_name()).ok());
        let below: Vec<_> = below.map(Path::to_owned).collect();
        match below.is_empty() && !child.file_type()?.is_dir() {
            true => fs::remove_file(child.path())?,
            false => delete_around(&child.path(), &below)?,
        }
    }
    Ok(())
}

/// Also deletes read-only folders, such as Go's module cache.
fn delete_all(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            make_writable(folder);
            fs::remove_dir_all(folder)
        }
        other => other,
    }
}

pub(super) fn make_writable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            pending.extend(children(&path).unwrap_or_default().iter().map(fs::DirEntry::path));
        }
    }
}

/// Runs blocking `work` on `path` off the async runtime.
pub(super) async fn run<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || work(&path)).await?
}

/// Runs a blocking test on `path` off the async runtime.
pub(super) async fn check(path: &Path, test: fn(&Path) -> bool) -> bool {
    run(path, move |path| Ok(test(path))).await.unwrap_or(false)
}

/// Runs [`delete`] off the async runtime.
pub(super) async fn remove(folder: &Path) -> rove_proto::Result<()> {
    run(folder, delete).await.describe(format!("delete {}", folder.display()))
}
