//! What git's ignore rules say of untracked paths.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rove_proto::Result;

use crate::Repo;
use crate::repo::path_from;

/// A path that no rule matches is in neither.
#[derive(Default)]
pub(super) struct Matched {
    pub ignored: HashMap<PathBuf, Rule>,
    /// By a rule with `!`.
    pub excepted: HashSet<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Rule {
    /// Relative to the worktree, if it lies in that.
    pub file: PathBuf,
    pub pattern: Vec<u8>,
}

pub(super) async fn check(worktree: &Repo, paths: impl Iterator<Item = &PathBuf>) -> Result<Matched> {
    // The dot keeps a name that begins with a colon from reading as a pattern.
    let (paths, mut matched): (Vec<_>, _) = (paths.map(|path| Path::new(".").join(path)).collect(), Matched::default());
    if paths.is_empty() {
        return Ok(matched);
    }
    let output = worktree.read("check-ignore").args(["--verbose", "-z", "--stdin"]).input(paths).output().await?;
    if !matches!(output.status.code(), Some(0 | 1)) {
        return Err(output.failure());
    }
    let fields: Vec<_> = output.stdout.split(|byte| *byte == 0).collect();
    for [file, _, pattern, path] in fields.as_chunks().0 {
        let Some(path) = path.strip_prefix(b"./").map(path_from) else { continue };
        if pattern.starts_with(b"!") {
            matched.excepted.insert(path);
        } else {
            matched.ignored.insert(path, Rule { file: path_from(file), pattern: pattern.to_vec() });
        }
    }
    Ok(matched)
}
