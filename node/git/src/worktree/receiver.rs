//! Finds the checkout in which a merge is made, and checks that nothing there is in the merge's way.

use super::difference::{Difference, differences};
use super::{LandPlan, entry, shown, some_of};
use crate::repo::{Head, status};
use crate::worktree::prelude::*;

const PATHS_PER_COMMAND: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeCheckout {
    #[default]
    MainCheckout,
    Worktree(PathBuf),
    /// The branch is checked out nowhere. It gets a worktree for the length of the merge, so that hooks run as usual.
    Scratch,
}

impl MergeCheckout {
    /// Where `branch` is checked out.
    pub async fn of(repo: &Repo, branch: &str) -> Result<Self> {
        if repo.head().await.map_err(unreadable(repo))?.branch.as_deref() == Some(branch) {
            return Ok(Self::MainCheckout);
        }
        let _guard = repo.lock(Lock::Worktrees).await;
        let entries = entry::all(repo).await?.into_iter().map(|entry| entry.dir);
        // A rebase leaves HEAD detached, and would undo whatever had landed on its branch meanwhile.
        for git_dir in entries.chain([repo.common_dir().to_owned()]).collect::<Vec<_>>() {
            for record in ["rebase-merge/head-name", "rebase-apply/head-name"] {
                let name = tokio::fs::read_to_string(git_dir.join(record)).await.unwrap_or_default();
                if name.trim_end().strip_prefix("refs/heads/") == Some(branch) {
                    let busy = Error::new(Code::MainCheckoutDirty, format!("{branch} is in the middle of a rebase"));
                    return Err(busy.hint("Finish it or abort it first."));
                }
            }
        }
        if !repo.has_branch(branch).await? {
            return Ok(Self::Scratch);
        }
        let holder = entry::checkout_on(repo, branch).await?.map(PathBuf::from);
        Ok(holder.filter(|holder| *holder != scratch_path(repo)).map_or(Self::Scratch, Self::Worktree))
    }

    /// Fails if the merge would touch anything uncommitted, or take it into its commit. Other changes may stay.
    pub async fn check_clear(&self, repo: &Repo, plan: &LandPlan) -> Result<()> {
        self.check_way(repo, plan, true).await
    }

    /// A fast-forward makes no commit, so staged changes of other files may stay too.
    pub async fn check_clear_to_fast_forward(&self, repo: &Repo, plan: &LandPlan) -> Result<()> {
        self.check_way(repo, plan, false).await
    }

    async fn check_way(&self, repo: &Repo, plan: &LandPlan, commits_index: bool) -> Result<()> {
        if *self == Self::Scratch {
            return Ok(());
        }
        let checkout = &self.open(repo, plan.target.name(), &plan.target.commit).await?;
        let root = checkout.root().display();
        refuse_unfinished(checkout).await?;
        let merged = async {
            let mut merged = differences(repo, &plan.start_tree, &plan.tree).await?;
            if plan.upstream.is_some() {
                merged.extend(differences(repo, &plan.target.commit, &plan.start_tree).await?);
            }
            Ok::<_, Error>(merged)
        };
        let changes = async { status(checkout.read("status")).await.map_err(unreadable(checkout)) };
        let (merged, changes) = tokio::join!(merged, changes);
        // A damaged index makes both fail, and the status has the clearer error.
        let changes = changes?;
        let merged = merged?;

        let files: BTreeSet<_> = merged.iter().map(|file| file.path.as_path()).collect();
        let places: BTreeSet<_> = files.iter().flat_map(|file| file.ancestors()).collect();
        let is_touched =
            |path: &&PathBuf| places.contains(path.as_path()) || path.ancestors().any(|folder| files.contains(folder));
        let mut blocking: BTreeSet<_> = changes.iter().map(|change| &change.path).filter(is_touched).cloned().collect();
        if commits_index && !changes.is_empty() {
            let staged = checkout.read("diff-index").args(["--cached", "--name-only", "-z", "HEAD", "--"]);
            blocking.extend(staged.paths().await?);
        }
        blocking.extend(hidden_edits_in_the_way(checkout, &merged).await?);
        if !blocking.is_empty() {
            let files = shown(blocking);
            let message = format!("{root} has uncommitted changes that are in the merge's way: {}", some_of(&files));
            return Err(Error::new(Code::MainCheckoutDirty, message).hint("Commit or stash them first.").files(files));
        }
        let overwritten = shown(ignored_files_in_the_way(checkout, &merged).await?);
        if !overwritten.is_empty() {
            let message = format!("the merge would overwrite ignored files in {root}: {}", some_of(&overwritten));
            return Err(Error::new(Code::MainCheckoutDirty, message).hint("Move them away first.").files(overwritten));
        }
        Ok(())
    }

    /// Opens the checkout. A scratch worktree is created first, along with the branch at `commit` if only a remote had
    /// it.
    pub(super) async fn open(&self, repo: &Repo, branch: &str, commit: &str) -> Result<Repo> {
        let path = match self {
            Self::MainCheckout => return Ok(repo.clone()),
            Self::Worktree(path) => path.clone(),
            Self::Scratch => {
                remove_scratch(repo).await;
                let _guard = repo.lock(Lock::Worktrees).await;
                let add = repo.git().without_hooks().write(repo.root(), "worktree").env("GIT_LFS_SKIP_SMUDGE", "1");
                let (add, path) = (add.args(["add", "--quiet"]), scratch_path(repo));
                match repo.has_branch(branch).await? {
                    true => add.arg("--").arg(&path).arg(branch).run().await?,
                    false => add.args(["-b", branch, "--"]).arg(&path).arg(commit).run().await?,
                }
                path
            }
        };
        Repo::open(repo.git(), &path).await.map_err(|error| error.with(|error| error.set_code(Code::UnreadableBase)))
    }

    /// A relative `core.hooksPath` may name an ignored folder, which a scratch worktree would lack.
    pub(super) async fn hooks(&self, repo: &Repo) -> Result<Option<String>> {
        if *self != Self::Scratch {
            return Ok(None);
        }
        repo.read("rev-parse").args(["--path-format=absolute", "--git-path", "hooks"]).text().await.map(Some)
    }
}

/// One name is enough, because a repository has one merge at a time.
fn scratch_path(repo: &Repo) -> PathBuf {
    repo.common_dir().join("rove-landing")
}

/// The scratch worktree holds nobody's work. If this fails, the next merge that needs one tries again.
pub(super) async fn remove_scratch(repo: &Repo) {
    let path = scratch_path(repo);
    let removed = async {
        disk::remove(&path).await?;
        match entry::WorktreeEntry::find(repo, &path).await? {
            Some(entry) => entry.delete(repo).await,
            None => Ok(()),
        }
    };
    if let Err(cause) = removed.await {
        tracing::warn!(path = %path.display(), "cannot remove the worktree of a merge: {cause}");
    }
}

fn unreadable(repo: &Repo) -> impl Fn(Error) -> Error {
    |cause| Error::new(Code::UnreadableBase, format!("cannot read the checkout {}: {cause}", repo.root().display()))
}

/// The main checkout's branch, provided that `own_branch` could be merged into it.
pub async fn current_branch_to_land_on(repo: &Repo, own_branch: &str) -> Result<String> {
    let root = repo.root().display();
    let Head { branch, commit } = repo.head().await.map_err(unreadable(repo))?;
    let Some(branch) = branch else {
        refuse_unfinished(repo).await?;
        return Err(Error::new(Code::DetachedHead, format!("{root} is not on a branch")));
    };
    if commit.is_none() {
        return Err(Error::new(Code::UnbornBase, format!("{branch} has no commit in {root}")));
    }
    if branch == own_branch {
        return Err(Error::new(Code::SameBranch, format!("{root} is on {branch} itself")));
    }
    Ok(branch)
}

async fn refuse_unfinished(repo: &Repo) -> Result<()> {
    let Some(operation) = unfinished_operation(repo).await.map_err(unreadable(repo))? else { return Ok(()) };
    let message = format!("{} is in the middle of a {operation}", repo.root().display());
    Err(Error::new(Code::MainCheckoutDirty, message).hint("Finish it or abort it first."))
}

pub(super) async fn unfinished_operation(repo: &Repo) -> Result<Option<&'static str>> {
    for (marker, operation) in [("MERGE_HEAD", "merge"), ("rebase-merge", "rebase"), ("rebase-apply", "rebase")] {
        if disk::check(&repo.git_dir().join(marker), Path::exists).await {
            return Ok(Some(operation));
        }
    }
    for (marker, operation) in [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
        if repo.tip(marker).await?.is_some() {
            return Ok(Some(operation));
        }
    }
    Ok(None)
}

/// Git destroys an edit that an index flag or a clean filter keeps it from seeing.
pub(super) async fn hidden_edits_in_the_way(repo: &Repo, merged: &[Difference]) -> Result<Vec<PathBuf>> {
    let changed: Vec<_> = merged.iter().filter(|file| !file.is_new()).map(|file| file.path.clone()).collect();
    if changed.is_empty() {
        return Ok(changed);
    }
    super::inventory::hidden_edits(repo, Some(changed.as_slice())).await
}

/// Git silently overwrites an ignored file when a merge adds a file in its place.
pub(super) async fn ignored_files_in_the_way(repo: &Repo, merged: &[Difference]) -> Result<Vec<PathBuf>> {
    let added: Vec<_> = merged.iter().filter(|file| file.is_new()).map(|file| file.path.clone()).collect();
    let occupied = disk::run(repo.root(), move |root| {
        // Something is at the new path, or a file is where one of its folders has to go.
        let blocks =
            |place: &&Path, new: &Path| disk::is_file(&root.join(place)) || *place == new && root.join(new).exists();
        let places = added.iter().filter_map(|file| file.ancestors().find(|place| blocks(place, file)));
        Ok(Vec::from_iter(places.map(Path::to_owned).collect::<BTreeSet<PathBuf>>()))
    });
    let mut overwritten = Vec::new();
    for paths in occupied.await.describe("look for ignored files")?.chunks(PATHS_PER_COMMAND) {
        let ignored = repo.read("ls-files").args(["--others", "--ignored", "--exclude-standard", "-z", "--"]);
        overwritten.extend(ignored.args(paths).env("GIT_LITERAL_PATHSPECS", "1").paths().await?);
    }
    Ok(overwritten)
}
