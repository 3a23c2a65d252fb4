//! Cutting, measuring, landing and removing worktrees.
//!
//! Nothing here loses work: what cannot be read counts as unsafe to remove, and force salvages first. Each operation
//! of several steps can be finished or undone after a crash. Tasks and the store are unknown at this level.

pub(crate) mod branch;
mod change;
pub(crate) mod checkpoint;
pub(crate) mod confined;
mod copy;
mod cut;
pub(crate) mod diff;
mod difference;
mod disk;
mod entry;
mod filters;
mod frozen;
pub(crate) mod gather;
mod ignore_rules;
pub(crate) mod inventory;
pub(crate) mod linked;
pub(crate) mod listing;
pub(crate) mod luggage;
mod measure;
mod merge;
mod mounts;
mod naming;
mod overlay;
pub(crate) mod pending;
mod plan;
mod receiver;
mod remove;
mod reserve;
mod rewind;
pub(crate) mod salvage;
pub(crate) mod sandboxed;
pub(crate) mod scratch_home;
mod snapshot;
pub(crate) mod submodules;
mod sync;
mod target;
#[cfg(test)]
mod tests;
pub(crate) mod trash;
pub(crate) mod usage;
mod verbatim;

use std::path::{Path, PathBuf};

use rove_proto::{Code, Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::copy::{CloneList, check_forkable, clone_ignored};
pub(crate) use self::cut::{commit_dirs, cut, cut_as_copy, undo_cut};
pub(crate) use self::measure::{
    changes, current_branch, differs_from_head, has_hidden_edits, head, ignored_work, measure, strayed, tips,
    uncommitted_files,
};
pub(crate) use self::merge::{Merge, MergeKind, lock_for_landing, merge_message, squash_message};
pub(crate) use self::naming::check_worktree_name;
pub(crate) use self::plan::{
    EarlierLanding, Plan, Work, holds_own_commits, lacks_changes_of, merge_commit, published_part,
};
pub(crate) use self::receiver::{Receiver, current_branch_to_land_on};
pub(crate) use self::remove::{Forecast, Removal, check_removable, forecast, remove};
pub(crate) use self::reserve::{Reservation, Wish, free_branch_name, reserve};
pub(crate) use self::rewind::rewind;
pub(crate) use self::sync::PendingSync;
pub(crate) use self::target::Target;
use crate::git::Repo;
use crate::jail::Site;

/// A branch, and the worktree that it has or will have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkout {
    /// The root of the repository's own checkout.
    pub(crate) repo: PathBuf,
    pub(crate) branch: String,
    pub(crate) path: PathBuf,
    /// What the branch is measured against.
    pub(crate) base_ref: String,
    /// Where `base_ref` stood when the branch was cut.
    pub(crate) base_commit: String,
}

impl Checkout {
    /// A folder of the user's, with no branch or base of Rove's.
    pub(crate) fn of_folder(path: PathBuf) -> Self {
        Self { repo: path.clone(), branch: String::new(), path, base_ref: String::new(), base_commit: String::new() }
    }

    pub(crate) fn site(&self) -> Option<Site> {
        Site::of(&self.path)
    }

    /// Where its branch's latest commits are: `repo`, unless it has a private clone of that on disk.
    pub(crate) async fn holder(&self, repo: &Repo) -> Result<Repo> {
        match self.site().is_some() && !disk::holds(&self.path, disk::is_vacant).await {
            true => self.open(repo).await,
            false => Ok(repo.clone()),
        }
    }

    /// Opens the folder, provided that it is still a checkout of `repo`.
    pub(crate) async fn open(&self, repo: &Repo) -> Result<Repo> {
        let worktree = Repo::open(repo.git(), &self.path).await?;
        if self.site().is_none() && worktree.common_dir() != repo.common_dir() {
            let message = format!("{} is no longer a worktree of {}", self.path.display(), repo.root().display());
            return Err(Error::new(Code::NoWorktree, message));
        }
        Ok(worktree)
    }
}

/// Paths as a reply shows them.
fn shown(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<String> {
    paths.into_iter().map(|path| path.as_ref().display().to_string()).collect()
}

/// The first few `files`, for a message.
pub(crate) fn some_of(files: &[String]) -> String {
    match files.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => files.join(", "),
    }
}
