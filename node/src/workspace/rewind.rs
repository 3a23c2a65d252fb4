//! Putting a task's files back as they were at a checkpoint. Only what the undo checkpoint holds is ever replaced.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rove_proto::ids::TaskId;
use rove_proto::pb::Checkpoint;
use rove_proto::{Code, Describe, Error, Result};

use super::checkpoint::{self, Capture, Frozen};
use super::inventory::once_ignored;
use super::overlay::{self, Edit};
use super::salvage::Salvage;
use super::{Checkout, disk, sandboxed};
use crate::git::{Git, Repo, nul_separated, path_from};

pub(crate) struct Rewound {
    pub target: Checkpoint,
    pub undo: Checkpoint,
    /// What was left as it is.
    pub uncaptured: Vec<String>,
    pub salvaged: Vec<String>,
}

/// `checkouts` are as for [`Frozen::of`].
pub(crate) async fn rewind(git: &Git, checkouts: &[&Checkout], owner: &TaskId, to: u32) -> Result<Rewound> {
    let captures = Frozen::of(git, checkouts).await?.store().await?;
    let mut targets = Vec::new();
    for capture in &captures {
        targets.push(checkpoint::list(&capture.worktree, owner).await?.into_iter().find(|it| it.n == to));
    }
    let missing = || Error::new(Code::CheckpointNotFound, format!("there is no checkpoint {to}"));
    let target = targets.first().cloned().flatten().ok_or_else(missing)?;
    let (mut plans, mut left_alone) = (Vec::new(), target.uncaptured.clone());
    for ((checkout, now), own) in checkouts.iter().zip(&captures).zip(&targets) {
        match own {
            Some(own) => plans.push(Plan::make(checkout, now, &own.tree, &target.uncaptured).await?),
            None => left_alone.push(checkout.path.display().to_string()),
        }
    }

    let (undo, mut salvaged) = (checkpoint::record(&captures, owner, None).await?, Vec::new());
    for plan in &plans {
        salvaged.extend(plan.salvage().await?);
    }
    for plan in plans {
        let now = plan.now;
        left_alone.extend(plan.carry_out().await?.iter().map(|path| now.show(path)));
    }
    let mut uncaptured = [undo.uncaptured, left_alone].concat();
    uncaptured.sort();
    uncaptured.dedup();
    Ok(Rewound { target, undo: undo.checkpoint, uncaptured, salvaged })
}

/// The rewinding of one worktree.
struct Plan<'a> {
    checkout: &'a Checkout,
    now: &'a Capture,
    edits: Vec<Edit>,
    /// How the checkpoint differs from HEAD.
    unstaged: Vec<Edit>,
}

impl<'a> Plan<'a> {
    /// `too_large` are the files that the checkpoint left out.
    async fn make(checkout: &'a Checkout, now: &'a Capture, tree: &str, too_large: &[String]) -> Result<Self> {
        let worktree = &now.worktree;
        let mut edits = overlay::edits(worktree, &now.snapshot.files, tree).await?;
        let is_in_the_way = |nested: &&PathBuf| {
            let mut new = edits.iter().filter(|edit| edit.before.is_none());
            new.any(|edit| edit.path.starts_with(nested) || nested.starts_with(&edit.path))
        };
        if let Some(nested) = now.repositories.iter().find(is_in_the_way) {
            let message = format!("the repository {} stands where the checkpoint has files", now.show(nested));
            return Err(Error::new(Code::DirtyWorktree, message).hint("Move it away first."));
        }
        let unstaged = match worktree.tip("HEAD").await? {
            Some(head) => overlay::edits(worktree, &head, tree).await?,
            None => Vec::new(),
        };
        // A change that only the index has, outside a sparse checkout, would go when the index is reset.
        let planned: HashSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
        for Edit { path, after, .. } in unstaged.iter().filter(|it| it.after.is_some() && !planned.contains(&it.path)) {
            if disk::holds(&worktree.root().join(path), disk::is_vacant).await {
                edits.push(Edit { path: path.clone(), before: None, after: after.clone() });
            }
        }
        edits.retain(|edit| !disk::is_within(&edit.path, &now.left_out) && !too_large.contains(&now.show(&edit.path)));
        Ok(Self { checkout, now, edits, unstaged })
    }

    /// Keeps the uncommitted work for good, since checkpoints are pruned.
    async fn salvage(&self) -> Result<Option<String>> {
        let Capture { worktree, snapshot, .. } = self.now;
        let committed = worktree.rev_parse("HEAD^{tree}").await?;
        if snapshot.trees().all(|tree| Some(tree) == committed.as_ref()) {
            return Ok(None);
        }
        let (repo, commit) =
            (Repo::open(worktree.git(), &self.checkout.repo).await?, snapshot.commit(worktree, &[]).await?);
        if self.checkout.site().is_some() {
            sandboxed::bring_out(&repo, worktree, self.checkout, &commit).await?;
        }
        Salvage::new(&self.checkout.branch).keep(&repo, &commit).await.map(Some)
    }

    /// Returns the paths that it had to leave alone.
    async fn carry_out(self) -> Result<Vec<PathBuf>> {
        let (worktree, mut left_alone) = (&self.now.worktree, Vec::new());
        let is_rule = |edit: &Edit| edit.path.file_name().is_some_and(|name| name == ".gitignore");
        let (rules, mut edits): (Vec<_>, Vec<_>) = self.edits.into_iter().partition(is_rule);
        if !rules.is_empty() {
            once_ignored::remember(worktree).await?;
            edits.extend(write(worktree, rules).await?);
            // The checkpoint lacks these because it ignored them, not because they came later.
            let ignored = ignored(worktree, edits.iter().filter(|edit| edit.after.is_none())).await?;
            edits.retain(|edit| !ignored.contains(&edit.path));
            left_alone.extend(ignored);
        }
        left_alone.extend(write(worktree, edits).await?.into_iter().map(|edit| edit.path));
        worktree.write("reset").args(["--quiet", "--no-recurse-submodules"]).run().await?;
        overlay::reveal(worktree, &self.unstaged).await.map(|()| left_alone)
    }
}

/// Those of the paths of `edits` that git ignores.
pub(super) async fn ignored(worktree: &Repo, edits: impl Iterator<Item = &Edit>) -> Result<HashSet<PathBuf>> {
    // The dot keeps a name that begins with a colon from reading as a pattern.
    let paths: Vec<_> = edits.map(|edit| Path::new(".").join(&edit.path)).collect();
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    let output = worktree.read("check-ignore").args(["-z", "--stdin"]).input(paths).output().await?;
    match output.status.code() {
        Some(0 | 1) => {
            Ok(nul_separated(&output.stdout).filter_map(|it| it.strip_prefix(b"./")).map(path_from).collect())
        }
        _ => Err(output.failure()),
    }
}

/// Makes the edits that destroy nothing unsaved, and returns the others.
async fn write(worktree: &Repo, edits: Vec<Edit>) -> Result<Vec<Edit>> {
    let sorted = disk::at(worktree.root(), move |root| {
        let saved: HashSet<_> = edits.iter().filter(|it| it.before.is_some()).map(|it| it.path.clone()).collect();
        Ok(edits.into_iter().partition::<Vec<_>, _>(|edit| is_clear(root, &edit.path, &saved)))
    });
    let (clear, blocked) = sorted.await.describe("look for files in the way")?;
    overlay::apply(worktree, &clear).await.map(|()| blocked)
}

/// Whether all that stands at `path`, or where its folders have to go, is `saved`.
fn is_clear(root: &Path, path: &Path, saved: &HashSet<PathBuf>) -> bool {
    if let Some(file) = path.ancestors().filter(|place| disk::is_file(&root.join(place))).last() {
        return saved.contains(file);
    }
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        match root.join(&path).symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let Ok(children) = disk::children(&root.join(&path)) else { return false };
                pending.extend(children.iter().map(|child| path.join(child.file_name())));
            }
            Ok(_) if !saved.contains(&path) => return false,
            _ => {}
        }
    }
    true
}
