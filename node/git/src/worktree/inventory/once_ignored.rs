//! Files that were ignored when they were made, and whose rule has been taken away. They count as ignored until they
//! are added to git, or a rule with `!` names them. A file that is made afterwards is like any other.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rove_proto::{Describe, Result};

use super::dropped_rules;
use super::noted::{Noted, made_at};
use crate::repo::{Command, nul_separated, path_from};
use crate::worktree::snapshot::Index;
use crate::worktree::{disk, ignore_rules};

/// All such files of a checkout whose task began at `base`. A folder stands for its files where it has no others.
pub(in crate::worktree) async fn all(index: &Index, base: Option<&str>) -> Result<HashSet<PathBuf>> {
    let listed = index.command("ls-files").args(["-z", "--others", "--exclude-standard"]).bytes().await?;
    among(index, base, nul_separated(&listed).map(path_from).collect()).await
}

/// The same for a caller who has the list of all that is `untracked`.
pub(in crate::worktree) async fn among(
    index: &Index,
    base: Option<&str>,
    untracked: Vec<PathBuf>,
) -> Result<HashSet<PathBuf>> {
    if untracked.is_empty() {
        return Ok(HashSet::new());
    }
    let (dropped, git_dir) = (dropped_rules::matches(index, base).await?, index.repo().git_dir().to_owned());
    let sorted = disk::at(index.repo().root(), move |root| {
        let (mut noted, mut entries, mut others) = (Noted::read(&git_dir)?, HashMap::new(), Vec::new());
        let noted_at = noted.at;
        for path in untracked {
            let by_dropped_rule = || {
                let (entry, until) = path.ancestors().find_map(|entry| Some((entry, dropped.get(entry)?)))?;
                let made = made_at(&root.join(&path));
                // One that the last checkpoint saw, and did not note, was not ignored then.
                let is_unseen = made > noted_at || made == SystemTime::UNIX_EPOCH;
                (is_unseen && until.is_none_or(|until| made <= until)).then_some(entry)
            };
            match noted.entry_of(root, &path).or_else(by_dropped_rule).map(Path::to_owned) {
                Some(entry) => drop(entries.insert(path, entry)),
                None => others.push(path),
            }
        }
        Ok((entries, others))
    });
    let (mut entries, mut others) = sorted.await.describe("look for files that were ignored")?;
    // If git cannot tell, they stay held back.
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

/// Has a `git add` take everything but `paths`.
pub(in crate::worktree) fn all_but(add: Command, paths: impl IntoIterator<Item: AsRef<Path>>) -> Command {
    let excluded = |path: &Path| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]);
    let add = add.env("GIT_LITERAL_PATHSPECS", "0").args(["--all", "--pathspec-from-file=-", "--pathspec-file-nul"]);
    add.input(["."]).input(paths.into_iter().map(|path| excluded(path.as_ref())))
}

/// `None` if there are none.
pub(in crate::worktree) fn warning(entries: &HashSet<PathBuf>) -> Option<String> {
    let names = crate::worktree::shown(disk::outermost(Vec::from_iter(entries.iter().cloned())));
    let advice = "ignore them again, or `git add` what belongs to the work";
    let names = Some(names).filter(|names| !names.is_empty()).map(|names| crate::worktree::some_of(&names))?;
    Some(format!(
        "these were ignored when they were made, and Rove leaves them out since they may hold secrets: {names}; {advice}"
    ))
}
