//! Git's record of a linked worktree: a folder under `worktrees/` that holds its HEAD, index and submodules.
//!
//! Entries are read and deleted directly. Git cannot drop one that a crash left half written, and its `prune` would
//! take along every worktree whose disk happens not to be mounted.

use crate::worktree::prelude::*;

pub(super) struct WorktreeEntry {
    pub(super) dir: PathBuf,
    /// `None` while git is writing the entry.
    pub(super) worktree: Option<PathBuf>,
    /// Git got as far as checking files out.
    pub(super) checked_out: bool,
    /// Locked by `git worktree lock`.
    pub(super) locked: bool,
}

impl WorktreeEntry {
    /// The entry of the worktree at `path`, which need not exist any more.
    pub(super) async fn find(repo: &Repo, path: &Path) -> Result<Option<Self>> {
        let place = disk::run(path, |path| Ok(disk::real_place(path))).await.describe("find the worktree")?;
        Ok(all(repo).await?.into_iter().find(|entry| entry.worktree.as_ref() == Some(&place)))
    }

    /// Renames the entry first, because a half-deleted entry would no longer name its worktree, and would stay for
    /// ever.
    pub(super) async fn delete(&self, repo: &Repo) -> Result<()> {
        let _guard = repo.lock(Lock::Worktrees).await;
        let bin = repo.common_dir().join("rove-removing");
        let delete = move |dir: &Path| {
            // A crash may have left an earlier entry there.
            disk::delete(&bin)?;
            fs::rename(dir, &bin).or_else(|cause| if dir.exists() { Err(cause) } else { Ok(()) })?;
            fail_point!("entry.set-aside");
            disk::delete(&bin)
        };
        disk::run(&self.dir, delete).await.describe(format!("delete {}", self.dir.display()))
    }

    fn read(dir: PathBuf) -> Self {
        let link = fs::read(dir.join("gitdir")).ok().filter(|link| !link.is_empty());
        // The link leads to the worktree's `.git`, and may be relative.
        let worktree = link.and_then(|link| dir.join(path_from(link.trim_ascii_end())).parent().map(disk::real_place));
        let checked_out = dir.join("index").exists();
        // Git also locks an entry while it makes it.
        Self { worktree, checked_out, locked: checked_out && dir.join("locked").exists(), dir }
    }
}

pub(super) async fn all(repo: &Repo) -> Result<Vec<WorktreeEntry>> {
    let read = |folder: &Path| -> io::Result<_> {
        Ok(disk::children(folder)?.iter().map(|child| WorktreeEntry::read(child.path())).collect())
    };
    disk::run(&repo.common_dir().join("worktrees"), read).await.describe("list the worktrees")
}

pub(super) async fn worktree_paths(repo: &Repo) -> Result<Vec<PathBuf>> {
    Ok(all(repo).await?.into_iter().filter_map(|entry| entry.worktree).collect())
}

/// Deletes the entry that git began for `path`, if git was killed before it recorded the worktree's path.
pub(super) async fn delete_unfinished(repo: &Repo, path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let _guard = repo.lock(Lock::Worktrees).await;
    for entry in all(repo).await?.iter().filter(|entry| entry.worktree.is_none() && !entry.checked_out) {
        // Git numbers an entry whose name is taken.
        let entry_name = entry.dir.file_name().unwrap_or_default().to_string_lossy();
        if entry_name.strip_prefix(&*name).is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit())) {
            disk::remove(&entry.dir).await?;
        }
    }
    Ok(())
}

/// The checkout that has `branch` checked out. Call it with [`Lock::Worktrees`] held.
pub(super) async fn checkout_on(repo: &Repo, branch: &str) -> Result<Option<String>> {
    let asked = ["--format=%(worktreepath)", "--", &format!("refs/heads/{branch}")];
    Ok(Some(repo.read("for-each-ref").args(asked).text().await?).filter(|holder| !holder.is_empty()))
}
