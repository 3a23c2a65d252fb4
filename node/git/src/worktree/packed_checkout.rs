//! Turns a checkout into commits that a pack can carry to another machine, and back into files there.

use std::fs::Permissions;

use rove_proto::targets::is_commit_id;

use super::inventory::Inventory;
use super::snapshot::{Index, Snapshot, commit_tree};
use super::{Checkout, check_removable, checkpoint, cut, overlay, shown, undo_cut};
use crate::repo::StartPoint;
use crate::worktree::prelude::*;

/// The state of these operations is neither in commits nor in files, so it cannot be moved.
const PAUSED_OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("BISECT_LOG", "a bisection"),
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PackedCheckout {
    /// A commit whose history holds all the rest.
    pub bundle: String,
    /// `None` if the branch has been landed and deleted.
    pub tip: Option<String>,
    /// `None` without a worktree.
    trees: Option<Trees>,
    checkpoints: Vec<(u32, String)>,
    /// The newest commit that the branch has in common with its base.
    fork_point: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Trees {
    staged: String,
    files: String,
    /// The modes of the changed files that not everybody may read, which a tree cannot store.
    #[serde(default)]
    private: BTreeMap<String, u32>,
}

fn private_modes(root: &Path, paths: &[PathBuf]) -> BTreeMap<String, u32> {
    let private = |path: &PathBuf| {
        let mode = root.join(path).symlink_metadata().ok().filter(|file| file.is_file())?.permissions().mode() & 0o777;
        (mode & 0o044 != 0o044).then(|| (path.to_string_lossy().into_owned(), mode))
    };
    paths.iter().filter_map(private).collect()
}

/// Sets modes only on files that are in `written`, because the names come from another machine.
fn set_modes(root: &Path, written: &[overlay::Edit], modes: &BTreeMap<String, u32>) -> std::io::Result<()> {
    for edit in written.iter().filter(|edit| edit.after.is_some()) {
        let file = root.join(&edit.path);
        if let Some(mode) = modes.get(&*edit.path.to_string_lossy())
            && !file.is_symlink()
        {
            fs::set_permissions(file, Permissions::from_mode(mode & 0o777))?;
        }
    }
    Ok(())
}

/// Where a checkout is unpacked, and what is needed to undo the unpacking.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TargetPath {
    pub checkout: Checkout,
    /// Where the branch stood before, if there was one.
    pub former_tip: Option<String>,
    pub tip: Option<String>,
    /// The task whose checkpoints are kept in this repository.
    pub checkpoints_of: Option<TaskId>,
}

fn not_movable(checkout: &Checkout, problem: &str) -> Error {
    Error::new(Code::TaskNotMovable, format!("{} {problem}", checkout.path.display()))
}

/// Fails if the worktree holds work that cannot be moved.
async fn inspect(repo: &Repo, checkout: &Checkout) -> Result<(Repo, Inventory)> {
    let worktree = checkout.open(repo).await?;
    for (marker, operation) in PAUSED_OPERATIONS {
        if tokio::fs::try_exists(worktree.git_dir().join(marker)).await.unwrap_or(true) {
            return Err(not_movable(checkout, &format!("is in the middle of {operation}")).hint("Finish or abort it."));
        }
    }
    if worktree.head().await?.branch.as_ref() != Some(&checkout.branch) {
        return Err(not_movable(checkout, &format!("is not on the task's branch, {}", checkout.branch)));
    }
    if !worktree.read("ls-files").arg("--unmerged").bytes().await?.is_empty() {
        return Err(not_movable(checkout, "has unresolved conflicts"));
    }
    if !disk::check(&repo.common_dir().join("lfs/objects"), disk::is_vacant).await {
        return Err(not_movable(checkout, "keeps files in Git LFS, whose contents no pack carries"));
    }
    let inventory = Inventory::take(&worktree, checkout).await?;
    if let Some(nested) = inventory.nested.iter().find(|nested| nested.has_work_for_git()) {
        let problem = format!("has unpushed work in the repository {}", nested.place.display());
        return Err(not_movable(checkout, &problem).hint("Commit and push it there."));
    }
    Ok((worktree, inventory))
}

pub async fn check(repo: &Repo, checkout: &Checkout) -> Result<()> {
    inspect(repo, checkout).await?;
    // The worktree will be removed by force, which overcomes only this refusal.
    match check_removable(repo.git(), checkout).await {
        Err(refusal) if refusal.code() != Code::DirtyWorktree => Err(refusal),
        _ => Ok(()),
    }
}

/// The files of a worktree that are in none of the packed commits.
#[derive(Default)]
pub struct Leftovers {
    pub ignored: Vec<String>,
    pub repositories: Vec<String>,
}

/// The entries of the repository's stash that were made on this branch. The stash is not the task's, and stays.
pub async fn stashes(repo: &Repo, branch: &str) -> Result<Vec<String>> {
    if repo.tip("refs/stash").await?.is_none() {
        return Ok(Vec::new());
    }
    let log = repo.read("log").args(["--walk-reflogs", "--no-show-signature", "--format=%gs", "refs/stash", "--"]);
    let starts = [format!("WIP on {branch}: "), format!("On {branch}: ")];
    let entries = log.lines().await?.into_iter().enumerate();
    let own = entries.filter(|(_, subject)| starts.iter().any(|start| subject.starts_with(start)));
    Ok(own.map(|(number, subject)| format!("stash@{{{number}}} ({subject})")).collect())
}

pub async fn pack(
    repo: &Repo,
    checkout: &Checkout,
    has_worktree: bool,
    checkpoints_of: Option<&TaskId>,
    leftovers: &mut Leftovers,
) -> Result<PackedCheckout> {
    let tip = repo.branch_tip(&checkout.branch).await?;
    let checkpoints: Vec<_> = match checkpoints_of {
        Some(owner) => checkpoint::list(repo, owner).await?.into_iter().map(|it| (it.n, it.commit)).collect(),
        None => Vec::new(),
    };
    let mut parents = vec![checkout.base_commit.clone()];
    parents.extend(tip.iter().chain(checkpoints.iter().map(|(_, commit)| commit)).cloned());
    let mut trees = None;
    if has_worktree {
        let (worktree, inventory) = inspect(repo, checkout).await?;
        leftovers.ignored.extend(shown(inventory.outside_git().iter().map(|path| checkout.path.join(path))));
        leftovers.repositories.extend(shown(inventory.nested.iter().map(|nested| &nested.place)));
        let changed = inventory.own.to_store.clone();
        let private = disk::run(worktree.root(), move |root| Ok(private_modes(root, &changed)));
        let private = private.await.describe("read the files' modes")?;
        let snapshot = Snapshot::take(Index::of(&worktree).await?.durable(), inventory.own.to_store).await?;
        let staged =
            snapshot.staged.clone().ok_or_else(|| not_movable(checkout, "has an index that git cannot store"))?;
        parents.push(snapshot.commit_as(&worktree, &[], "Files of a task that is moving").await?);
        trees = Some(Trees { staged, files: snapshot.files, private });
    }
    parents.sort();
    parents.dedup();
    let tree = format!("{}^{{tree}}", checkout.base_commit);
    let bundle = commit_tree(repo, &tree, &parents, "All that a task takes along").await?;
    let fork_point = async {
        let ends = [repo.resolve(&checkout.base_ref).await.ok()??, tip.clone()?];
        repo.read("merge-base").args(ends).optional_text().await.ok()?
    };
    Ok(PackedCheckout { fork_point: fork_point.await, bundle, tip, trees, checkpoints })
}

impl PackedCheckout {
    /// Checks the ids too, because they come from another machine and go on command lines.
    pub async fn verify(&self, repo: &Repo, base_commit: &String) -> Result<()> {
        let trees = self.trees.iter().flat_map(|trees| [&trees.staged, &trees.files]);
        let commits = self.tip.iter().chain(&self.fork_point).chain(self.checkpoints.iter().map(|(_, id)| id));
        let mut ids = trees.chain(commits).chain([base_commit]);
        match ids.all(|id| is_commit_id(id)) && repo.has_history_of(&self.bundle).await? {
            true => Ok(()),
            false => Err(Error::new(Code::TransferFailed, "the task's commits have not all arrived")),
        }
    }

    /// A value that changes whenever the branch, the index or the files do.
    pub fn fingerprint(&self) -> String {
        let trees = self.trees.iter().flat_map(|trees| [trees.staged.as_str(), &trees.files]);
        self.tip.as_deref().into_iter().chain(trees).collect()
    }

    /// The base keeps its name only if that name reaches the fork point here. Otherwise other people's commits would
    /// count as the task's.
    pub async fn base_in(&self, repo: &Repo, theirs: &Checkout) -> StartPoint {
        let commit = self.fork_point.as_ref().unwrap_or(&theirs.base_commit).clone();
        let lacking = async { repo.ahead_behind(&commit, &repo.resolve(&theirs.base_ref).await.ok()??).await.ok() };
        match lacking.await {
            Some((0, _)) => StartPoint { commit: theirs.base_commit.clone(), name: theirs.base_ref.clone() },
            _ => StartPoint { name: commit.clone(), commit },
        }
    }

    pub fn has_worktree(&self) -> bool {
        self.trees.is_some()
    }

    /// Whether moving `branch` to the packed tip would lose none of its commits.
    pub async fn continues(&self, repo: &Repo, branch: &str) -> Result<bool> {
        match (&self.tip, repo.branch_tip(branch).await?) {
            (Some(tip), Some(present)) => Ok(repo.ahead_behind(tip, &present).await?.1 == 0),
            (_, present) => Ok(present.is_none()),
        }
    }

    pub async fn unpack(&self, repo: &Repo, target_path: &TargetPath) -> Result<()> {
        let TargetPath { checkout, former_tip, checkpoints_of, .. } = target_path;
        if let Some(tip) = &self.tip {
            let (name, expected) =
                (format!("refs/heads/{}", checkout.branch), former_tip.as_deref().unwrap_or_default());
            repo.write("update-ref").args(["--", name.as_str(), tip.as_str(), expected]).run().await?;
        }
        if let Some(owner) = checkpoints_of.as_ref().filter(|_| !self.checkpoints.is_empty()) {
            let update = |(n, commit): &(u32, String)| {
                [format!("update {}{n}", checkpoint::prefix(owner)), commit.clone(), String::new()]
            };
            checkpoint::update_refs(repo, self.checkpoints.iter().flat_map(update).collect::<Vec<_>>()).await?;
        }
        let Some(Trees { staged, files, private }) = &self.trees else { return Ok(()) };
        cut(repo, checkout, false).await?;
        let worktree = checkout.open(repo).await?;
        let written = overlay::edits(&worktree, "HEAD", files).await?;
        let modes = private.clone();
        overlay::apply(&worktree, &written).await?;
        let restricted = disk::run(worktree.root(), move |root| set_modes(root, &written, &modes));
        restricted.await.describe("set the files' modes")?;
        worktree.write("read-tree").args(["--reset", "--no-recurse-submodules", staged.as_str()]).run().await?;
        overlay::reveal(&worktree, &overlay::edits(&worktree, staged, files).await?).await
    }
}

impl TargetPath {
    /// Undoes an unpacking that stopped at any point. Safe to repeat.
    pub async fn undo_unpack(&self, repo: &Repo) -> Result<()> {
        undo_cut(repo, &self.checkout, false).await?;
        if let Some(owner) = &self.checkpoints_of {
            checkpoint::transfer_or_delete(repo, owner, None).await?;
        }
        let present = repo.branch_tip(&self.checkout.branch).await?;
        let Some(tip) = self.tip.as_deref().filter(|_| present == self.tip) else { return Ok(()) };
        let name = format!("refs/heads/{}", self.checkout.branch);
        match self.former_tip.as_deref() {
            Some(former) => repo.write("update-ref").args(["--", name.as_str(), former, tip]).run().await,
            None => repo.write("update-ref").args(["-d", "--", name.as_str(), tip]).run().await,
        }
    }
}
