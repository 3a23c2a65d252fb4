//! How a checkout's files differ from its HEAD: the one listing behind checkpoints, moves and salvage.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use rove_proto::{Describe, Result};

use super::{dropped_rules, once_ignored};
use crate::git::{Change, Repo, status};
use crate::workspace::snapshot::Index;
use crate::workspace::{disk, mounts, verbatim};

/// Paths are relative to the checkout.
pub(in crate::workspace) struct Changes {
    pub index: Index,
    pub uncommitted: Vec<PathBuf>,
    /// What a snapshot has to read from disk. None of it is ignored or mounted.
    pub to_store: Vec<PathBuf>,
    /// Complete only if they were asked for.
    pub ignored: Vec<PathBuf>,
    /// Those of `ignored` that git itself has stopped ignoring, because a rule was taken away.
    pub once_ignored: Vec<PathBuf>,
    pub mounts: Vec<PathBuf>,
}

impl Changes {
    /// `base` is the commit that it started from.
    pub(in crate::workspace) async fn of(repo: &Repo, base: Option<&str>, with_ignored: bool) -> Result<Self> {
        let (mut index, has_filters) = tokio::try_join!(Index::of(repo), verbatim::has_clean_filters(repo))?;
        // What is inside a submodule is found when its own turn comes.
        let command = index.command("status").arg("--ignore-submodules=dirty");
        let listed = status(command.args(with_ignored.then_some("--ignored=matching"))).await?;
        let hidden = if has_filters { verbatim::hidden_edits(repo, &mut index, &listed).await? } else { Vec::new() };
        let has_untracked = listed.iter().any(Change::is_untracked);
        let mut remembered =
            if has_untracked { dropped_rules::matches(repo, &index, base).await? } else { HashSet::new() };
        let git_dir = repo.git_dir().to_owned();
        let sorted = disk::at(repo.root(), move |root| {
            remembered.extend(once_ignored::read(&git_dir)?);
            Self::sort(root, &remembered, index, listed, hidden)
        });
        sorted.await.describe("look at the changed files")
    }

    fn sort(
        root: &Path,
        remembered: &HashSet<PathBuf>,
        index: Index,
        listed: Vec<Change>,
        hidden: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let mounts = mounts::within(root);
        let is_mounted = |path: &Path| disk::is_within(path, &mounts);
        let (mut uncommitted, mut to_store) = (Vec::new(), Vec::new());
        let (mut ignored, mut once_ignored) = (Vec::new(), Vec::new());
        let known: HashSet<_> = listed.iter().map(|change| change.path.as_path()).collect();
        for change in &listed {
            let path = &change.path;
            if is_mounted(path) {
                uncommitted.extend(change.is_staged().then(|| path.clone()));
            } else if change.is_ignored() {
                ignored.push(path.clone());
            } else if let Some(entry) = path.ancestors().find(|it| change.is_untracked() && remembered.contains(*it)) {
                once_ignored.push(if index.has_files_in(entry) { path.clone() } else { entry.to_owned() });
            } else {
                uncommitted.push(path.clone());
                // A file that has left the index is listed a second time, unless it is ignored now.
                to_store.extend((!change.has_left_index()).then(|| path.clone()));
                // Git does not list an ignored folder that has taken a tracked file's place.
                if change.is_deletion() && !change.has_left_index() && !root.join(path).is_symlink() {
                    let unlisted = |file: &PathBuf| file != path && !known.contains(file.as_path());
                    ignored.extend(disk::files_within(root, path, &mounts)?.into_iter().filter(unlisted));
                }
            }
        }
        for path in hidden.into_iter().filter(|path| !is_mounted(path)) {
            uncommitted.push(path.clone());
            to_store.push(path);
        }
        let once_ignored = disk::outermost(once_ignored);
        let ignored = disk::outermost([ignored, once_ignored.clone()].concat());
        Ok(Self { index, uncommitted, to_store, ignored, once_ignored, mounts })
    }
}
