//! Cuts (creates), measures, lands and removes worktrees.
//!
//! Nothing here loses work: a worktree that cannot be read counts as unsafe to remove, and force salvages first. Each
//! operation of several steps can be finished or undone after a crash. Tasks and the store are unknown at this level.

pub mod branch;
pub mod candidate;
pub mod checkpoint;
pub mod confined;
mod copy;
mod cut;
pub mod diff;
mod difference;
mod disk;
mod entry;
mod filters;
pub mod for_check;
mod frozen;
pub mod gather;
mod ignore_rules;
pub mod inventory;
pub mod linked;
pub mod listing;
mod lossy_files;
mod measure;
mod merge;
mod mounts;
mod naming;
mod overlay;
pub mod packed_checkout;
pub mod pending;
mod plan;
mod prelude;
mod raw_change;
mod receiver;
mod remove;
mod reserve;
mod rewind;
pub mod salvage;
pub mod sandboxed;
pub mod scratch_home;
mod snapshot;
pub mod submodules;
mod sync;
mod target;
#[cfg(test)]
mod tests;
pub mod trash;
pub mod usage;

use rove_os::sandbox::SandboxDir;
use rove_runtime::prelude::*;

use crate::{Git, Repo};

pub use self::copy::{CloneList, check_forkable, clone_ignored};
pub use self::cut::{commit_dirs, cut, cut_as_copy, undo_cut};
pub use self::disk::read_user_file;
pub use self::measure::{
    changes, current_branch, differs_from_head, has_hidden_edits, head, ignored_work, measure, stray_warning, tips,
    uncommitted_files,
};
pub use self::merge::{Merge, MergeKind, lock_for_landing, merge_message, squash_message};
pub use self::naming::check_worktree_name;
pub use self::plan::{
    EarlierLanding, LandPlan, TaskCommits, holds_own_commits, lacks_changes_of, merge_commit, published_part,
};
pub use self::receiver::{MergeCheckout, current_branch_to_land_on};
pub use self::remove::{Removal, RemovalPlan, check_removable, forecast, remove};
pub use self::reserve::{Reservation, ReserveRequest, free_branch_name, reserve};
pub use self::rewind::rewind;
pub use self::sync::PendingSync;
pub use self::target::Target;

/// A branch, and the worktree that it has or will have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    /// The root of the repository's own checkout.
    pub repo: PathBuf,
    pub branch: String,
    pub path: PathBuf,
    /// What the branch is measured against.
    pub base_ref: String,
    /// Where `base_ref` stood when the branch was cut.
    pub base_commit: String,
}

impl Checkout {
    /// One of the user's own folders, for which Rove has no branch or base.
    pub fn of_folder(path: PathBuf) -> Self {
        Self { repo: path.clone(), branch: String::new(), path, base_ref: String::new(), base_commit: String::new() }
    }

    pub fn sandbox_dir(&self) -> Option<SandboxDir> {
        SandboxDir::of(&self.path)
    }

    /// The repository with the branch's latest commits: `repo`, or the sandbox's clone if that is on disk.
    pub async fn holder(&self, repo: &Repo) -> Result<Repo> {
        match self.sandbox_dir().is_some() && !disk::check(&self.path, disk::is_vacant).await {
            true => self.open(repo).await,
            false => Ok(repo.clone()),
        }
    }

    /// Like [`Self::open`], for a caller that has not opened the repository.
    async fn open_with(&self, git: &Git) -> Result<Repo> {
        self.open(&Repo::open(git, &self.repo).await?).await
    }

    /// Opens the folder, provided that it is still a checkout of `repo`.
    pub async fn open(&self, repo: &Repo) -> Result<Repo> {
        let worktree = Repo::open(repo.git(), &self.path).await?;
        if self.sandbox_dir().is_none() && worktree.common_dir() != repo.common_dir() {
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
pub fn some_of(files: &[String]) -> String {
    match files.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => files.join(", "),
    }
}
