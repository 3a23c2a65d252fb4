//! The files that were ignored at the last checkpoint, whatever has become of the rules since. They count as ignored until they are added to git.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rove_proto::{Describe, Result};

use super::dropped_rules;
use crate::git::{Command, Repo, nul_separated, path_from};
use crate::workspace::disk;
use crate::workspace::snapshot::Index;

const FILE: &str = "rove-once-ignored";
const MAX_BYTES: usize = 64 << 20;

/// Notes what is `ignored` now.
pub(in crate::workspace) async fn remember(worktree: &Repo, ignored: Vec<PathBuf>) -> Result<()> {
    let noted = disk::at(worktree.git_dir(), move |git_dir| {
        if read(git_dir)? == ignored.iter().cloned().collect() {
            return Ok(());
        }
        let list = ignored.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
        disk::replace(&git_dir.join(FILE), &list)
    });
    noted.await.describe("note the ignored files")
}

/// The untracked files and folders whose rule has been taken away, since the last checkpoint or since `base`.
pub(in crate::workspace) async fn all(index: &Index, base: Option<&str>) -> Result<HashSet<PathBuf>> {
    let remembered = disk::at(index.repo().git_dir(), read).await.describe("read which files were ignored")?;
    Ok(dropped_rules::matches(index.repo(), index, base).await?.into_iter().chain(remembered).collect())
}

/// Has a `git add` take everything but `paths`.
pub(in crate::workspace) fn all_but(add: Command, paths: impl IntoIterator<Item: AsRef<Path>>) -> Command {
    let excluded = |path: &Path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]);
    let add = add.env("GIT_LITERAL_PATHSPECS", "0").args(["--all", "--pathspec-from-file=-", "--pathspec-file-nul"]);
    add.input(["."]).input(paths.into_iter().map(|path| excluded(path.as_ref())))
}

fn read(git_dir: &Path) -> io::Result<HashSet<PathBuf>> {
    match crate::jail::read(&git_dir.join(FILE), MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashSet::new()),
        list => Ok(nul_separated(&list?).map(path_from).collect()),
    }
}
