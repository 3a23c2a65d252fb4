//! Chooses a branch and a folder, and reserves them until the worktree is cut.

use super::{Checkout, entry, naming};
use crate::repo::StartPoint;
use crate::worktree::prelude::*;

#[derive(Clone, Copy)]
pub struct ReserveRequest<'a> {
    pub title: Option<&'a str>,
    pub task_id: &'a str,
    /// Goes at the end of a branch name that is made from the title.
    pub number: Option<u32>,
    pub branch: Option<&'a str>,
    /// Without `branch`: the name to use if it is free, in place of one made from the title.
    pub like: Option<&'a str>,
    pub worktree_name: Option<&'a str>,
    pub start: &'a StartPoint,
    pub worktrees_root: &'a Path,
    /// Folders that other tasks use, whether or not they exist.
    pub taken_paths: &'a [PathBuf],
}

impl<'a> ReserveRequest<'a> {
    /// A request that leaves every name to Rove.
    pub fn new(task_id: &'a str, start: &'a StartPoint, root: &'a Path, taken: &'a [PathBuf]) -> Self {
        let (title, number, branch, like, worktree_name) = Default::default();
        Self { title, task_id, number, branch, like, worktree_name, start, worktrees_root: root, taken_paths: taken }
    }
}

/// Keep the reservation until the cut is over.
#[derive(Debug)]
pub struct Reservation {
    pub checkout: Checkout,
    pub new_branch: bool,
    _guard: ReservedNameGuard,
}

impl Reservation {
    /// Restores a reservation that was made before a crash.
    pub fn renew(checkout: Checkout, new_branch: bool) -> Self {
        let Checkout { repo, branch, path, .. } = checkout.clone();
        Self { checkout, new_branch, _guard: ReservedNameGuard::new(ReservedName { repo, branch, path }) }
    }
}

#[derive(Debug, Clone, PartialEq)]
struct ReservedName {
    /// The repository's git folder, or its root.
    repo: PathBuf,
    branch: String,
    path: PathBuf,
}

static RESERVED_NAMES: Mutex<Vec<ReservedName>> = Mutex::new(Vec::new());

/// The worktrees that were removed last from each repository's folder, newest first.
static FREED: Mutex<BTreeMap<PathBuf, VecDeque<PathBuf>>> = Mutex::new(BTreeMap::new());
const MAX_FREED: usize = 64;

/// Keeps Rove from picking `folder` again soon, since a shell, an editor or a script may still hold its path.
pub(super) fn note_freed(folder: &Path) {
    let mut all = FREED.lock();
    let freed = all.entry(folder.parent().unwrap_or(folder).to_owned()).or_default();
    freed.truncate(MAX_FREED - 1);
    freed.push_front(folder.to_owned());
}

fn reserved_in(repo: &Repo) -> (Vec<String>, Vec<PathBuf>) {
    let claims = RESERVED_NAMES.lock();
    let here = claims.iter().filter(|claim| claim.repo == repo.common_dir() || claim.repo == repo.root());
    here.map(|claim| (claim.branch.clone(), claim.path.clone())).unzip()
}

#[derive(Debug)]
struct ReservedNameGuard(ReservedName);

impl ReservedNameGuard {
    fn new(claim: ReservedName) -> Self {
        RESERVED_NAMES.lock().push(claim.clone());
        Self(claim)
    }
}

impl Drop for ReservedNameGuard {
    fn drop(&mut self) {
        RESERVED_NAMES.lock().retain(|claim| *claim != self.0);
    }
}

/// Picks a free branch and a free folder. Writes nothing.
pub async fn reserve(repo: &Repo, request: ReserveRequest<'_>) -> Result<Reservation> {
    if let Some(name) = request.worktree_name {
        naming::check_worktree_name(name)?;
    }
    if let Some(branch) = request.branch {
        repo.check_branch_name(branch).await?;
    }
    // Cuts take this lock too, so every competing task shows up either as a claim or in the repository.
    let _guard = repo.lock(Lock::Worktrees).await;
    let (held_branches, held_paths) = reserved_in(repo);
    let (branch, new_branch) = match request.branch {
        Some(branch) => (branch.to_owned(), is_new(repo, branch, &held_branches).await?),
        None => {
            let existing = known_branches(repo).await?;
            let stem = naming::stem(request.title, request.task_id, &existing);
            let stem = request.number.map_or(stem.clone(), |number| format!("{stem}-{number}"));
            (naming::free_name(request.like.map_or(stem, str::to_owned), &existing, &held_branches), true)
        }
    };
    let path = free_folder(repo, &request, held_paths).await?;

    let StartPoint { commit, name } = request.start.clone();
    // Measured against itself, a branch would never be ahead.
    let base_ref = if name == branch { commit.clone() } else { name };
    let claim = ReservedName { repo: repo.common_dir().to_owned(), branch: branch.clone(), path: path.clone() };
    let checkout = Checkout { repo: repo.root().to_owned(), branch, path, base_ref, base_commit: commit };
    Ok(Reservation { checkout, new_branch, _guard: ReservedNameGuard::new(claim) })
}

/// The name that a branch with this title would get now.
pub async fn free_branch_name(repo: &Repo, title: &str, task_id: &str) -> Result<String> {
    let (held, _) = reserved_in(repo);
    Ok(naming::branch_name(Some(title), task_id, &known_branches(repo).await?, &held))
}

/// Includes the branches of `origin`, so that a later push does not run into somebody else's branch.
async fn known_branches(repo: &Repo) -> Result<Vec<String>> {
    let (local, remote) = tokio::try_join!(repo.names_under("refs/heads/"), repo.names_under("refs/remotes/origin/"))?;
    Ok(BTreeSet::from_iter(local.into_iter().chain(remote)).into_iter().collect())
}

pub(super) fn on_origin(branch: &str) -> String {
    format!("refs/remotes/origin/{branch}")
}

/// Whether the requested branch is neither here nor on `origin`. Fails if the branch cannot be used.
async fn is_new(repo: &Repo, branch: &str, held: &[String]) -> Result<bool> {
    let refuse = |why: String| Err(Error::new(Code::InvalidBranch, format!("cannot use the branch {branch}: {why}")));
    if let Some(other) = held.iter().find(|other| naming::clash(branch, other)) {
        return refuse(format!("a worktree for {other} is being cut"));
    }
    match repo.names_under("refs/heads/").await?.iter().find(|other| naming::clash(branch, other)) {
        None => Ok(repo.tip(&on_origin(branch)).await?.is_none()),
        Some(other) if other != branch => refuse(format!("git cannot keep it beside {other}")),
        Some(_) => match entry::checkout_on(repo, branch).await? {
            Some(holder) => refuse(format!("it is checked out in {holder}")),
            None => Ok(false),
        },
    }
}

async fn free_folder(repo: &Repo, request: &ReserveRequest<'_>, mut taken: Vec<PathBuf>) -> Result<PathBuf> {
    let parent = request.worktrees_root.join(naming::repo_folder(repo.root()));
    let wanted = request.worktree_name.map(str::to_owned);
    let registered = entry::worktree_paths(repo).await?;
    taken.extend_from_slice(request.taken_paths);
    blocking(move || {
        let is_free = |path: &PathBuf| {
            !taken.contains(path) && path.symlink_metadata().is_err() && !registered.contains(&disk::real_place(path))
        };
        // A removal is noted before its folder goes, so the note is read after the disk.
        let was_freed = |path: &PathBuf| FREED.lock().get(&parent).is_some_and(|freed| freed.contains(path));
        let free = match &wanted {
            Some(name) => Some(parent.join(name)).filter(is_free),
            None => naming::animals().map(|name| parent.join(name)).find(|path| is_free(path) && !was_freed(path)),
        };
        free.ok_or_else(|| {
            let message = format!("{} is already in use", parent.join(wanted.unwrap_or_default()).display());
            Error::new(Code::WorktreeNameTaken, message).hint("Choose another name, or let Rove pick one.")
        })
    })
    .await
}
