//! Asks git which ignore rules match untracked paths.

use crate::worktree::prelude::*;

/// A path that no rule matches is in neither field.
#[derive(Default)]
pub(super) struct MatchedPaths {
    pub ignored: HashMap<PathBuf, IgnoreRule>,
    /// The paths that a rule with `!` matches.
    pub excepted: HashSet<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct IgnoreRule {
    /// The file with the rule. The path is relative if the file is in the worktree.
    pub file: PathBuf,
    pub pattern: Vec<u8>,
}

pub(super) async fn check(worktree: &Repo, paths: impl Iterator<Item = &PathBuf>) -> Result<MatchedPaths> {
    // The dot keeps a name that begins with a colon from reading as a pattern.
    let paths: Vec<_> = paths.map(|path| Path::new(".").join(path)).collect();
    let mut matched = MatchedPaths::default();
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
            matched.ignored.insert(path, IgnoreRule { file: path_from(file), pattern: pattern.to_vec() });
        }
    }
    Ok(matched)
}
