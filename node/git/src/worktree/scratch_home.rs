//! Finds and saves the work that a sandbox left in its home. Hidden files there count as settings or caches.

use rove_os::sandbox::SandboxDir;

use super::Checkout;
use super::inventory::is_tool_made;
use super::salvage::{self, Salvage};
use crate::worktree::prelude::*;

const MAX_LINK_BYTES: usize = 4 << 10;

/// The files and folders that are work, relative to the home.
pub async fn work(sandbox_dir: &SandboxDir) -> Result<Vec<PathBuf>> {
    let git_dir = sandbox_dir.git_dir();
    disk::run(&sandbox_dir.home(), move |home| find(home, &git_dir)).await.describe("look through the sandbox's home")
}

fn find(home: &Path, git_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let is_work = |path: &PathBuf| {
        let is_go_cache = path.ends_with("go") && path.join("pkg/mod").is_dir() && !path.join("src").exists();
        !(disk::is_hidden(path) || path.is_symlink() || disk::is_vacant(path) || is_tool_made(path) || is_go_cache)
    };
    let shown = disk::children(home)?.into_iter().map(|entry| entry.path()).filter(is_work);
    // Some engines make their own worktrees among their settings.
    let is_worktree = |folder: &PathBuf| {
        let link = rove_os::sandbox::read(&folder.join(".git"), MAX_LINK_BYTES).unwrap_or_default();
        link.strip_prefix(b"gitdir: ").is_some_and(|to| to.starts_with(git_dir.as_os_str().as_encoded_bytes()))
    };
    let worktrees = disk::with_git_entries(home).unwrap_or_default().into_iter().filter(is_worktree);
    let within = |path: PathBuf| path.strip_prefix(home).map(Path::to_owned);
    Ok(disk::outermost(shown.chain(worktrees).flat_map(within).collect()))
}

/// Moves that work to a private folder, and returns the folder. Nothing may run in the sandbox any more.
pub async fn keep(git: &Git, checkout: &Checkout, sandbox_dir: &SandboxDir) -> Result<Option<PathBuf>> {
    let paths = work(sandbox_dir).await?;
    if paths.is_empty() {
        return Ok(None);
    }
    let (salvage, fallback) = (Salvage::new(&checkout.branch), salvage::folder_beside(sandbox_dir.root()));
    let moved = salvage.move_files(git, &checkout.repo, &sandbox_dir.home(), paths, fallback).await?;
    moved.failure.map_or(Ok(Some(moved.to)), Err).describe("move the files in the sandbox's home to safety")
}
