//! Removes a worktree. Every removal goes through here.
//!
//! Work is saved first. The folder is then renamed away in one step and deleted in the background. So a crash leaves
//! the folder either whole or out of the way, and the next call can tell which.

use super::entry::WorktreeEntry;
use super::inventory::{Inventory, commits, unreadable};
use super::salvage::{self, Moved, Salvage};
use super::snapshot::{STAGED_SUBJECT, commit_tree};
use super::{Checkout, mounts, reserve, sandboxed, shown, trash};
use crate::worktree::prelude::*;

/// A reply names no more disposable entries than this, for each worktree.
const MAX_NAMED: usize = 200;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Removal {
    /// The refs and folders that now hold the unsaved work.
    pub salvaged: Vec<String>,
    pub residue: Option<pb::Residue>,
    /// The disposable files and folders, which were not kept.
    pub discarded: Vec<String>,
}

impl Removal {
    pub fn absorb(&mut self, other: Self) {
        self.salvaged.extend(other.salvaged);
        self.discarded.extend(other.discarded);
        self.residue = self.residue.take().or(other.residue);
    }
}

#[derive(Debug, Default)]
pub struct RemovalPlan {
    pub discarded: Vec<String>,
    /// Files will move to a folder, whose name is known only after the removal.
    pub moves_files: bool,
}

impl RemovalPlan {
    pub fn absorb(&mut self, other: Self) {
        self.discarded.extend(other.discarded);
        self.moves_files |= other.moves_files;
    }
}

/// Fails unless the worktree can go without force.
pub async fn check_removable(git: &Git, checkout: &Checkout) -> Result<RemovalPlan> {
    let Inspection { contents, .. } = Inspection::of(git, checkout).await?;
    contents.require_no_work(&checkout.path).map(|()| contents.forecast(&checkout.path))
}

/// What a forced removal would do.
pub async fn forecast(git: &Git, checkout: &Checkout) -> RemovalPlan {
    Inspection::of(git, checkout).await.map(|it| it.contents.forecast(&checkout.path)).unwrap_or_default()
}

/// Removes the folder and git's entry for it; the branch stays. Safe to repeat.
pub async fn remove(git: &Git, checkout: &Checkout, force: bool) -> Result<Removal> {
    let path = &checkout.path;
    let Inspection { registered, contents } = Inspection::of(git, checkout).await?;
    if !force {
        contents.require_no_work(path)?;
    }
    reserve::note_freed(path);
    let mut salvager = Salvager { git, checkout, salvage: Salvage::new(&checkout.branch), removal: Removal::default() };
    if let Some(sandbox_dir) = checkout.sandbox_dir() {
        return sandboxed::remove(&mut salvager, &sandbox_dir, &contents, force).await.map(|()| salvager.removal);
    }
    let is_saved = match (&contents, &registered) {
        (WorktreeState::Vanished, _) => true,
        (WorktreeState::Read(inventory), Some((repo, _))) => {
            let saved = salvager.save(repo, inventory).await;
            saved.inspect_err(|cause| tracing::warn!(path = %path.display(), "keeping all of it: {cause}")).is_ok()
        }
        _ => false,
    };

    fail_point!("remove.salvaged");
    if is_saved {
        salvager.removal.residue = trash::discard(git, path).await?;
    } else {
        let place = salvager.keep_folder(path, salvage::folder_beside(path)).await?;
        if registered.is_some() && !disk::check(&place, Path::is_symlink).await {
            // The `.git` link would lead to the next worktree that gets the entry's name.
            let _ = tokio::fs::remove_file(place.join(".git")).await;
        }
    }
    fail_point!("remove.set-aside");
    if let Some((repo, entry)) = &registered {
        let keep_modules = match &contents {
            WorktreeState::Read(inventory) if is_saved => !inventory.unused_modules.is_empty(),
            WorktreeState::Vanished => {
                let idle = commits::unused_modules(repo, &entry.dir, &checkout.base_commit, &[]).await;
                !idle.is_ok_and(|modules| modules.is_empty())
            }
            _ => true,
        };
        let is_index_saved = is_saved && matches!(contents, WorktreeState::Read(_));
        salvager.save_entry(repo, entry, keep_modules, is_index_saved).await?;
        entry.delete(repo).await?;
    }
    fail_point!("remove.unregistered");
    // An unfinished removal by version 0.1 leaves its files here.
    trash::discard(git, &disk::beside(path, "removing")).await?;
    Ok(salvager.removal)
}

/// Saves a worktree's work during one removal, and records where it went.
pub(super) struct Salvager<'a> {
    pub git: &'a Git,
    pub checkout: &'a Checkout,
    salvage: Salvage,
    pub removal: Removal,
}

impl Salvager<'_> {
    /// Once this has succeeded, everything left in the worktree is in git or disposable.
    async fn save(&mut self, repo: &Repo, inventory: &Inventory) -> Result<()> {
        if inventory.own.has_work_for_git() {
            self.removal.salvaged.push(self.salvage.store(repo, &inventory.own, &inventory.own.commits).await?);
        }
        for nested in inventory.submodules() {
            let holders: Vec<_> = ["--all"].into_iter().chain(nested.pinned.as_deref()).collect();
            let mut commits = commits::unreachable_from(self.git, nested.repo.git_dir(), &holders).await?;
            commits.extend_from_slice(&nested.commits);
            if nested.has_work_for_git() || !commits.is_empty() {
                self.removal.salvaged.push(self.salvage.store(repo, nested, &commits).await?);
            }
        }
        self.keep_files(inventory, salvage::folder_beside(&self.checkout.path)).await
    }

    pub(super) async fn keep_commit(&mut self, repo: &Repo, commit: &str) -> Result<()> {
        self.removal.salvaged.push(self.salvage.keep(repo, commit).await?);
        Ok(())
    }

    /// Moves the work that git must not store out of the worktree. Call it last, because the rest is then discarded.
    pub(super) async fn keep_files(&mut self, inventory: &Inventory, fallback: PathBuf) -> Result<()> {
        let (checkout, paths) = (self.checkout, inventory.files_to_keep());
        if !paths.is_empty() {
            let moved = self.move_files(&checkout.path, paths, fallback).await?;
            moved.failure.map_or(Ok(()), Err).describe("move the ignored files to safety")?;
        }
        self.removal.discarded = discarded(inventory, &checkout.path);
        Ok(())
    }

    /// Moves a whole folder to safety, and returns its new path.
    pub(super) async fn keep_folder(&mut self, folder: &Path, fallback: PathBuf) -> Result<PathBuf> {
        self.move_files(folder, vec![PathBuf::new()], fallback).await.map(|moved| moved.to)
    }

    async fn move_files(&mut self, from: &Path, paths: Vec<PathBuf>, fallback: PathBuf) -> Result<Moved> {
        let moved = self.salvage.move_files(self.git, &self.checkout.repo, from, paths, fallback).await?;
        self.removal.salvaged.push(moved.to.display().to_string());
        Ok(moved)
    }

    /// Saves what git's entry holds apart from the folder: its HEAD and reflog, its index, and submodules'
    /// repositories.
    async fn save_entry(
        &mut self,
        repo: &Repo,
        entry: &WorktreeEntry,
        keep_modules: bool,
        is_index_saved: bool,
    ) -> Result<()> {
        let (git, modules) = (self.git, entry.dir.join("modules"));
        let staged = match entry.checked_out && !is_index_saved {
            true => commits::staged(git, &entry.dir).await,
            false => Ok(None),
        };
        let unreachable = commits::unreachable_from(git, &entry.dir, &commits::LASTING_REFS).await;
        let is_unreadable = entry.checked_out && (staged.is_err() || unreachable.is_err());
        let mut tips = unreachable.unwrap_or_default();
        if let Ok(Some((tree, head))) = staged {
            tips.insert(0, commit_tree(repo, &tree, &[head], STAGED_SUBJECT).await?);
        }
        if let Some(commit) = salvage::join(repo, &tips).await? {
            self.keep_commit(repo, &commit).await?;
        }
        if is_unreadable {
            return self.keep_folder(&entry.dir, salvage::folder_in(repo)).await.map(drop);
        }
        if keep_modules && !disk::check(&modules, disk::is_vacant).await {
            self.keep_folder(&modules, salvage::folder_in(repo)).await?;
        }
        Ok(())
    }
}

fn discarded(inventory: &Inventory, worktree: &Path) -> Vec<String> {
    shown(inventory.disposable().iter().take(MAX_NAMED).map(|path| worktree.join(path)))
}

struct Inspection {
    /// `None` for a sandbox, and when the repository is gone or does not know the worktree.
    registered: Option<(Repo, WorktreeEntry)>,
    contents: WorktreeState,
}

pub(super) enum WorktreeState {
    Vanished,
    Read(Box<Inventory>),
    Unreadable(Error),
}

impl Inspection {
    /// Fails for a worktree that even force may not remove.
    async fn of(git: &Git, checkout: &Checkout) -> Result<Self> {
        let (path, root) = (&checkout.path, checkout.repo.clone());
        let is_vacant = disk::check(path, disk::is_vacant).await;
        if checkout.sandbox_dir().is_some() {
            let contents =
                if is_vacant { WorktreeState::Vanished } else { sandboxed::inventory(git, checkout).await.into() };
            return Ok(Self { registered: None, contents });
        }
        let holds_repo = disk::run(path, move |path| Ok(disk::real_place(&root).starts_with(disk::real_place(path))));
        if holds_repo.await.describe("find the worktree")? {
            return Err(Error::new(Code::BaseCheckout, format!("{} is the repository's own checkout", path.display())));
        }
        if disk::check(path, mounts::is_mount_point).await {
            let message = format!("the worktree {} is a mount point; unmount it first", path.display());
            return Err(Error::new(Code::GitCommandFailed, message));
        }
        let registered = Self::registration(git, checkout).await;
        if registered.as_ref().is_ok_and(|(_, entry)| entry.locked) {
            // The advice is in the message, because a row of `delete` has no hint.
            let message = format!("the worktree {} is locked; run `git worktree unlock` on it first", path.display());
            return Err(Error::new(Code::GitCommandFailed, message));
        }
        let contents = match &registered {
            _ if is_vacant => WorktreeState::Vanished,
            Ok((repo, entry)) => Self::read(repo, entry, checkout).await.into(),
            Err(cause) => WorktreeState::Unreadable(cause.clone()),
        };
        Ok(Self { registered: registered.ok(), contents })
    }

    async fn registration(git: &Git, checkout: &Checkout) -> Result<(Repo, WorktreeEntry)> {
        let repo = Repo::open(git, &checkout.repo).await?;
        let entry = WorktreeEntry::find(&repo, &checkout.path).await?;
        Ok((repo, entry.ok_or_else(|| Error::internal("the repository does not list it as a worktree"))?))
    }

    async fn read(repo: &Repo, entry: &WorktreeEntry, checkout: &Checkout) -> Result<Inventory> {
        let worktree = checkout.open(repo).await?;
        if worktree.git_dir() != entry.dir || disk::check(&checkout.path, Path::is_symlink).await {
            return Err(Error::internal("something else has taken the worktree's place"));
        }
        Inventory::take(&worktree, checkout).await
    }
}

impl From<Result<Inventory>> for WorktreeState {
    fn from(read: Result<Inventory>) -> Self {
        read.map(Box::new).map_or_else(Self::Unreadable, Self::Read)
    }
}

impl WorktreeState {
    fn forecast(&self, worktree: &Path) -> RemovalPlan {
        match self {
            Self::Vanished => RemovalPlan::default(),
            Self::Unreadable(_) => RemovalPlan { discarded: Vec::new(), moves_files: true },
            Self::Read(inventory) => RemovalPlan {
                discarded: discarded(inventory, worktree),
                moves_files: !inventory.files_to_keep().is_empty() || !inventory.own.mounts.is_empty(),
            },
        }
    }

    fn require_no_work(&self, worktree: &Path) -> Result<()> {
        match self {
            Self::Vanished => Ok(()),
            Self::Unreadable(cause) => Err(unreadable(worktree, cause)),
            Self::Read(inventory) => inventory.require_no_work(worktree),
        }
    }
}
