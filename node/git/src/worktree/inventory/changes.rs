//! Lists how a checkout's files differ from its HEAD. Checkpoints, moves and salvage all use this one listing.

use super::once_ignored;
use crate::repo::{StatusEntry, status};
use crate::worktree::filters::Filters;
use crate::worktree::prelude::*;
use crate::worktree::snapshot::Index;
use crate::worktree::{lossy_files, mounts};

#[derive(Clone, Copy)]
pub(in crate::worktree) enum ListingMode {
    Exact,
    /// Runs no filter, so a filtered file that was only touched counts as changed.
    Quick,
}

/// Paths are relative to the checkout.
pub(in crate::worktree) struct Changes {
    pub index: Index,
    pub filters: Filters,
    pub uncommitted: Vec<PathBuf>,
    /// The files that a snapshot has to read from disk. None is ignored or mounted.
    pub to_store: Vec<PathBuf>,
    /// In a quick listing, the filtered files that may hold an edit which git does not show.
    pub suspects: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    /// The part of `ignored` that git no longer ignores, because a rule was removed.
    pub once_ignored: Vec<PathBuf>,
    pub mounts: Vec<PathBuf>,
}

impl Changes {
    /// `base` is the commit that the checkout started from.
    pub(in crate::worktree) async fn of(repo: &Repo, base: Option<&str>, listing: ListingMode) -> Result<Self> {
        let (mut index, filters) = tokio::try_join!(Index::of(repo), Filters::of(repo))?;
        // Changes inside a submodule are found when the submodule itself is listed.
        let command = index.command("status").args(["--ignore-submodules=dirty", "--ignored=matching"]);
        let listed = match listing {
            ListingMode::Exact => status(command).await?,
            ListingMode::Quick => status(filters.switch_off(command)).await?,
        };
        let (hidden, suspects) = match listing {
            _ if filters.is_empty() => Default::default(),
            ListingMode::Exact => (lossy_files::hidden_edits(&mut index, &listed).await?, Vec::new()),
            ListingMode::Quick => (Vec::new(), lossy_files::suspects(&index, &listed).await?),
        };
        let untracked = listed.iter().filter(|change| change.is_untracked()).map(|change| change.path.clone());
        let remembered = once_ignored::among(&index, base, untracked.collect()).await?;
        let sorted = disk::run(repo.root(), move |root| Self::sort(root, &remembered, index, filters, listed, hidden));
        Ok(Self { suspects, ..sorted.await.describe("look at the changed files")? })
    }

    fn sort(
        root: &Path,
        remembered: &HashSet<PathBuf>,
        index: Index,
        filters: Filters,
        listed: Vec<StatusEntry>,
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
            } else if let Some(entry) =
                path.ancestors().find_map(|it| remembered.get(it).filter(|_| change.is_untracked()))
            {
                once_ignored.push(entry.clone());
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
        Ok(Self { index, filters, uncommitted, to_store, suspects: Vec::new(), ignored, once_ignored, mounts })
    }
}
