//! Finds the files of a task of the original Rove.

use std::path::Component;

use rove_git::worktree::{Checkout, Reservation, ReserveRequest, linked};

use super::record::OriginalTask;
use super::{Import, skip};
use crate::features::prelude::*;
use crate::model::{ExtraRepo, Workspace};
use crate::tasks::worktree_root;

pub(super) struct FoundWorkspace {
    pub workspace: Workspace,
    pub repo_id: Option<String>,
}

struct RecordedRepo<'a> {
    repo: &'a Path,
    branch: Option<&'a str>,
    path: Option<&'a Path>,
    base: Option<&'a str>,
}

impl<'a> RecordedRepo<'a> {
    fn new(repo: &'a Path, branch: &'a Option<String>, path: &'a Option<PathBuf>, base: &'a Option<String>) -> Self {
        let text = |text: &'a Option<String>| text.as_deref().filter(|text| !text.is_empty());
        Self { repo, branch: text(branch), path: path.as_deref().filter(|path| path.is_absolute()), base: text(base) }
    }
}

pub(super) async fn find(import: &Import, record: &OriginalTask, remarks: &mut Vec<String>) -> Result<FoundWorkspace> {
    if !record.get("deletion").is_null() {
        return Err(skip("it was being deleted"));
    }
    if !record.get("origin").is_null() {
        return Err(skip("it is another machine's; run `rove import` there"));
    }
    if let Some(backend) = record.get("workspace")["backend"].as_str().filter(|backend| *backend != "worktree") {
        return Err(skip(format!("its files are in a {backend} workspace, which cannot be taken over")));
    }
    let first = RecordedRepo::new(&record.repo, &record.branch, &record.worktree_path, &record.base_ref);
    if let Some(owner) = &record.shares_workspace_of {
        let missing = || skip(format!("it shares the folder of {owner}, which is not here"));
        let owner = import.tasks.get(owner).ok_or_else(missing)?;
        let is_inside = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        let subpath = record.cwd_subpath.clone().filter(|path| is_inside(path) && path != Path::new(""));
        let shared = Workspace::new(Backend::Shared, owner.workspace.state, owner.checkout().clone());
        let workspace = Workspace { owner: Some(owner.id.clone()), subpath, ..shared };
        return Ok(FoundWorkspace { workspace, repo_id: owner.repo_id.clone() });
    }
    let folder = |path| Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder(path));
    if record.kind == Some(TaskKind::Dir) {
        let path = real_path(first.path.unwrap_or(first.repo)).await?;
        return Ok(FoundWorkspace { workspace: folder(path), repo_id: None });
    }
    let repo = Repo::open(&import.git, &real_path(first.repo).await?).await?;
    if record.kind == Some(TaskKind::Main) {
        return Ok(FoundWorkspace { workspace: folder(repo.root().to_owned()), repo_id: repo.id().await });
    }
    let (checkout, state) = checkout(import, record, &repo, first).await?;
    match state {
        WorkspaceState::OnDisk | WorkspaceState::Unmade => {}
        WorkspaceState::Removed => remarks.push("its worktree is gone; `ensure-worktree` brings it back".to_owned()),
        WorkspaceState::Cutting { .. } => remarks.push("it had no worktree yet, and is given one".to_owned()),
    }
    let mut workspace = Workspace::new(Backend::Worktree, state, checkout);
    for extra in record.extra_repos.iter().flatten() {
        let recorded = RecordedRepo::new(&extra.repo, &extra.branch, &extra.worktree_path, &extra.base_ref);
        let repo = Repo::open(&import.git, &real_path(recorded.repo).await?).await?;
        let (checkout, state) = self::checkout(import, record, &repo, recorded).await?;
        workspace.extras.push(ExtraRepo { name: extra.name.clone(), checkout, state });
    }
    Ok(FoundWorkspace { workspace, repo_id: repo.id().await })
}

async fn real_path(path: &Path) -> Result<PathBuf> {
    if path.is_relative() {
        return Err(skip(format!("{path:?} is not a folder of this machine")));
    }
    tokio::fs::canonicalize(path).await.map_err(|cause| skip(format!("cannot open {}: {cause}", path.display())))
}

async fn checkout(
    import: &Import,
    record: &OriginalTask,
    repo: &Repo,
    RecordedRepo { branch, path, base, .. }: RecordedRepo<'_>,
) -> Result<(Checkout, WorkspaceState)> {
    let existing = match branch {
        Some(branch) => repo.check_branch_name(branch).await.and(repo.has_branch(branch).await)?.then_some(branch),
        None => None,
    };
    if let Some(path) = path
        && tokio::fs::try_exists(path).await.unwrap_or(true)
    {
        // `delete` removes this folder, so it has to be what the record says.
        let opened = Checkout::of_folder(real_path(path).await?).open(repo).await.ok().filter(Repo::is_linked);
        let worktree =
            opened.ok_or_else(|| skip(format!("{} is not a worktree of {}", path.display(), repo.root().display())))?;
        let current = worktree.head().await?.branch;
        let branch = existing.or(current.as_deref()).ok_or_else(|| skip("its branch is gone"))?;
        return Ok((linked::of_branch(repo, branch, worktree.root().to_owned(), base).await?, WorkspaceState::OnDisk));
    }
    if existing.is_none() && (path.is_some() || record.is_concluded()) {
        return Err(skip("neither its worktree nor its branch is left"));
    }
    if let Some((branch, path)) = existing.zip(path) {
        return Ok((linked::of_branch(repo, branch, path.to_owned(), base).await?, WorkspaceState::Removed));
    }
    let user_home = import.core.environment(&[]).await.home().to_owned();
    let parts = import.tasks.values().flat_map(|task| task.parts());
    let taken: Vec<_> = parts.map(|part| part.checkout.path.clone()).collect();
    let start = repo.start_point(base.filter(|_| existing.is_none())).await?;
    let root = worktree_root::root(&import.core.home, &import.settings, repo.root(), &user_home)?;
    let unnamed = ReserveRequest::new(record.id.as_str(), &start, &root, &taken);
    let request = ReserveRequest { title: record.text("title"), branch, ..unnamed };
    let Reservation { checkout: reserved, new_branch, .. } = worktree::reserve(repo, request).await?;
    Ok(match existing {
        Some(branch) => (linked::of_branch(repo, branch, reserved.path, base).await?, WorkspaceState::Removed),
        None => (reserved, WorkspaceState::Cutting { new_branch }),
    })
}
