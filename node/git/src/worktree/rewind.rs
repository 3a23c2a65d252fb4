//! Puts a task's files back as they were at a checkpoint. A file is replaced only if the undo checkpoint holds it.

use rove_proto::pb::Checkpoint;

use super::checkpoint::{self, Capture, FrozenFiles};
use super::inventory::once_ignored;
use super::overlay::{self, Edit};
use super::salvage::{self, Salvage};
use super::snapshot::Index;
use super::{Checkout, ignore_rules, sandboxed};
use crate::worktree::prelude::*;

pub struct Rewound {
    pub target: Checkpoint,
    pub undo: Checkpoint,
    /// The paths that were left as they are.
    pub uncaptured: Vec<String>,
    pub salvaged: Vec<String>,
    pub warnings: Vec<String>,
}

/// `checkouts` are as for [`FrozenFiles::of`]. `before_writing` is given the number of the undo checkpoint.
pub async fn rewind<F: Future<Output = Result<()>>>(
    git: &Git,
    checkouts: &[&Checkout],
    owner: &TaskId,
    to: u32,
    before_writing: impl FnOnce(u32) -> F,
) -> Result<Rewound> {
    let captures = FrozenFiles::of(git, checkouts).await?.store().await?;
    let mut targets = Vec::new();
    for capture in &captures {
        targets.push(checkpoint::list(&capture.worktree, owner).await?.into_iter().find(|it| it.n == to));
    }
    let missing = || Error::new(Code::CheckpointNotFound, format!("there is no checkpoint {to}"));
    let target = targets.first().cloned().flatten().ok_or_else(missing)?;
    let (mut plans, mut left_alone) = (Vec::new(), Vec::new());
    for ((checkout, now), own) in checkouts.iter().zip(&captures).zip(&targets) {
        match own {
            Some(own) => {
                left_alone.extend(own.uncaptured.iter().cloned());
                plans.push(RewindPlan::make(checkout, now, &own.tree, &own.uncaptured).await?);
            }
            None => left_alone.push(checkout.path.display().to_string()),
        }
    }

    let undo = checkpoint::record(&captures, owner, None).await?;
    let mut salvaged = Vec::new();
    for plan in &plans {
        salvaged.extend(plan.salvage(owner).await?);
    }
    before_writing(undo.checkpoint.n).await?;
    let mut warnings = Vec::new();
    for plan in plans {
        let now = plan.now;
        if disk::check(&now.worktree.git_dir().join("MERGE_HEAD"), Path::exists).await {
            let folder = now.worktree.root().display();
            warnings.push(format!("the merge that was under way in {folder} has been given up; begin it again"));
        }
        let way_back = format!("Some files may have been rewound. Checkpoint {} has them all.", undo.checkpoint.n);
        left_alone.extend(plan.apply().await.map_err(|cause| cause.hint(way_back))?.iter().map(|it| now.show(it)));
        let exposed = async { once_ignored::all(&Index::of(&now.worktree).await?, None).await };
        warnings.extend(exposed.await.ok().as_ref().and_then(once_ignored::warning));
    }
    let mut uncaptured = [undo.uncaptured, left_alone].concat();
    uncaptured.sort();
    uncaptured.dedup();
    Ok(Rewound { target, undo: undo.checkpoint, uncaptured, salvaged, warnings })
}

struct RewindPlan<'a> {
    checkout: &'a Checkout,
    now: &'a Capture,
    edits: Vec<Edit>,
    /// How the checkpoint differs from HEAD.
    unstaged: Vec<Edit>,
}

impl<'a> RewindPlan<'a> {
    /// `left_out` are the files and folders that the checkpoint left out.
    async fn make(checkout: &'a Checkout, now: &'a Capture, tree: &str, left_out: &[String]) -> Result<Self> {
        let worktree = &now.worktree;
        let lock = worktree.git_dir().join("index.lock");
        if disk::check(&lock, Path::exists).await {
            let locked = Error::new(Code::GitCommandFailed, format!("{} exists", lock.display()));
            return Err(locked.hint("Wait for git to finish there. If none is running, remove that file."));
        }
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
        // A change that only the index has, outside a sparse checkout, would be lost when the index is reset.
        let planned: HashSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
        for Edit { path, after, .. } in unstaged.iter().filter(|it| it.after.is_some() && !planned.contains(&it.path)) {
            if disk::check(&worktree.root().join(path), disk::is_vacant).await {
                edits.push(Edit { path: path.clone(), before: None, after: after.clone() });
            }
        }
        let left_out: Vec<_> = left_out.iter().map(PathBuf::from).collect();
        edits.retain(|edit| {
            !disk::is_within(&edit.path, &now.left_out) && !disk::is_within(now.show(&edit.path).as_ref(), &left_out)
        });
        Ok(Self { checkout, now, edits, unstaged })
    }

    /// Keeps the uncommitted work for good, since checkpoints are pruned.
    async fn salvage(&self, owner: &TaskId) -> Result<Option<String>> {
        let Capture { worktree, snapshot, .. } = self.now;
        let committed = worktree.rev_parse("HEAD^{tree}").await?;
        if snapshot.trees().all(|tree| Some(tree) == committed.as_ref()) {
            return Ok(None);
        }
        let repo = Repo::open(worktree.git(), &self.checkout.repo).await?;
        let commit = snapshot.commit_as(worktree, &[], &salvage::rewind_message(worktree, owner)).await?;
        if self.checkout.sandbox_dir().is_some() {
            sandboxed::export_commit(&repo, worktree, self.checkout, &commit).await?;
        }
        Salvage::new(&self.checkout.branch).keep(&repo, &commit).await.map(Some)
    }

    /// Returns the paths that it had to leave alone.
    async fn apply(self) -> Result<Vec<PathBuf>> {
        let worktree = &self.now.worktree;
        let mut left_alone = Vec::new();
        let is_rule = |edit: &Edit| edit.path.file_name().is_some_and(|name| name == ".gitignore");
        let (rules, mut edits): (Vec<_>, Vec<_>) = self.edits.into_iter().partition(is_rule);
        if !rules.is_empty() {
            edits.extend(write(self.now, rules).await?);
            // The checkpoint lacks these files because it ignored them, not because they came later.
            let deleted = edits.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.path);
            let ignored = ignore_rules::check(worktree, deleted).await?.ignored;
            edits.retain(|edit| !ignored.contains_key(&edit.path));
            left_alone.extend(ignored.into_keys());
        }
        left_alone.extend(write(self.now, edits).await?.into_iter().map(|edit| edit.path));
        fail_point!("rewind.written");
        worktree.write("reset").args(["--quiet", "--no-recurse-submodules"]).run().await?;
        overlay::reveal(worktree, &self.unstaged).await.map(|()| left_alone)
    }
}

/// Makes the edits that destroy nothing unsaved, and returns the others.
async fn write(now: &Capture, edits: Vec<Edit>) -> Result<Vec<Edit>> {
    let (worktree, began) = (&now.worktree, now.began);
    let sorted = disk::run(worktree.root(), move |root| {
        // An editor may save a file while the undo checkpoint is being stored.
        let is_saved = |it: &&Edit| it.before.is_some() && disk::changed_at(&root.join(&it.path)) <= Some(began);
        let saved: HashSet<_> = edits.iter().filter(is_saved).map(|it| it.path.clone()).collect();
        Ok(edits.into_iter().partition::<Vec<_>, _>(|edit| is_clear(root, &edit.path, &saved)))
    });
    let (clear, blocked) = sorted.await.describe("look for files in the way")?;
    overlay::apply(worktree, &clear).await.map(|()| blocked)
}

/// Whether every file at or below `path`, or in the place of one of its folders, is `saved`.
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
