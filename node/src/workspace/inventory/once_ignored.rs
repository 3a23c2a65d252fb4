//! The files that were ignored until a rewind changed the rules. They count as ignored until they are added to git.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rove_proto::{Describe, Result};

use super::{Changes, Listing};
use crate::git::{Repo, nul_separated, path_from};
use crate::workspace::disk;

const FILE: &str = "rove-once-ignored";
const MAX_BYTES: usize = 64 << 20;

/// Notes what is ignored now. Call it before the rules change.
pub(in crate::workspace) async fn remember(worktree: &Repo) -> Result<()> {
    let ignored = Changes::of(worktree, None, Listing::Exact).await?.ignored;
    let list = ignored.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
    let file = worktree.git_dir().join(FILE);
    disk::at(&file, move |file| disk::replace(file, &list)).await.describe("note the ignored files")
}

pub(super) fn read(git_dir: &Path) -> io::Result<HashSet<PathBuf>> {
    match crate::jail::read(&git_dir.join(FILE), MAX_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashSet::new()),
        list => Ok(nul_separated(&list?).map(path_from).collect()),
    }
}
