//! Finds files that were ignored when they were created, and whose rule has since been removed. They count as ignored
//! until they are added to git, or a rule with `!` names them. Files created later are treated normally.

use super::dropped_rules;
use super::ignore_history::{IgnoreHistory, made_at};
use crate::worktree::ignore_rules;
use crate::worktree::prelude::*;
use crate::worktree::snapshot::Index;

/// All such files in a checkout whose task began at `base`. A folder stands for its files if it has no others.
pub(in crate::worktree) async fn all(index: &Index, base: Option<&str>) -> Result<HashSet<PathBuf>> {
    among(index, base, index.command("ls-files").args(["-z", "--others", "--exclude-standard"]).paths().await?).await
}

/// Like [`all`], for a caller that has already listed every `untracked` file.
pub(in crate::worktree) async fn among(
    index: &Index,
    base: Option<&str>,
    untracked: Vec<PathBuf>,
) -> Result<HashSet<PathBuf>> {
    if untracked.is_empty() {
        return Ok(HashSet::new());
    }
    let dropped = dropped_rules::matches(index, base).await?;
    let git_dir = index.repo().git_dir().to_owned();
    let sorted = disk::run(index.repo().root(), move |root| {
        let mut history = IgnoreHistory::read(&git_dir)?;
        let mut entries = HashMap::new();
        let mut others = Vec::new();
        let listed_at = history.at;
        for path in untracked {
            let by_dropped_rule = || {
                let (entry, until) = path.ancestors().find_map(|entry| Some((entry, dropped.get(entry)?)))?;
                let made = made_at(&root.join(&path));
                // A file that the last checkpoint saw and did not record was not ignored then.
                let is_unseen = made > listed_at || made == SystemTime::UNIX_EPOCH;
                (is_unseen && until.is_none_or(|until| made <= until)).then_some(entry)
            };
            match history.entry_of(root, &path).or_else(by_dropped_rule).map(Path::to_owned) {
                Some(entry) => drop(entries.insert(path, entry)),
                None => others.push(path),
            }
        }
        Ok((entries, others))
    });
    let (mut entries, mut others) = sorted.await.describe("look for files that were ignored")?;
    // If git cannot tell, the files still count as ignored.
    for path in ignore_rules::check(index.repo(), entries.keys()).await.unwrap_or_default().excepted {
        others.extend(entries.remove_entry(&path).map(|(path, _)| path));
    }
    let mut is_shared: HashMap<PathBuf, bool> = HashMap::new();
    is_shared.extend(others.iter().flat_map(|path| path.ancestors()).map(|folder| (folder.to_owned(), true)));
    let widest = |(path, entry): (PathBuf, PathBuf)| {
        let is_own = entry == path || *is_shared.entry(entry.clone()).or_insert_with(|| index.has_files_in(&entry));
        // A listing writes a folder with a slash.
        if is_own { path } else { entry.join("") }
    };
    Ok(entries.into_iter().map(widest).collect())
}

/// Makes a `git add` take everything but `paths`.
pub(in crate::worktree) fn all_but(add: Command, paths: impl IntoIterator<Item: AsRef<Path>>) -> Command {
    let excluded = |path: &Path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]);
    let add = add.env("GIT_LITERAL_PATHSPECS", "0").args(["--all", "--pathspec-from-file=-", "--pathspec-file-nul"]);
    add.input(["."]).input(paths.into_iter().map(|path| excluded(path.as_ref())))
}

pub(in crate::worktree) fn warning(entries: &HashSet<PathBuf>) -> Option<String> {
    let names = crate::worktree::shown(disk::outermost(Vec::from_iter(entries.iter().cloned())));
    let advice = "ignore them again, or `git add` what belongs to the work";
    let names = Some(names).filter(|names| !names.is_empty()).map(|names| crate::worktree::some_of(&names))?;
    Some(format!(
        "these were ignored when they were made, and Rove leaves them out since they may hold secrets: {names}; {advice}"
    ))
}
