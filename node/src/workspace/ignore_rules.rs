//! What git's ignore rules say of untracked paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rove_proto::Result;

use crate::git::{Repo, path_from};

/// A path that no rule matches is in neither.
#[derive(Default)]
pub(super) struct Matched {
    pub ignored: HashSet<PathBuf>,
    /// By a rule with `!`.
    pub excepted: HashSet<PathBuf>,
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
    for [_, _, rule, path] in fields.as_chunks().0 {
        let kind = if rule.starts_with(b"!") { &mut matched.excepted } else { &mut matched.ignored };
        kind.extend(path.strip_prefix(b"./").map(path_from));
    }
    Ok(matched)
}
