//! Checkpoints: a task's files as commits under `refs/rove/checkpoints/OWNER/N`. The refs are their only record.
//!
//! Each of the task's repositories has such a ref. The first repository's is written last, and only then does the
//! checkpoint exist.

use rove_proto::pb::Checkpoint;

use super::inventory::{Changes, ListingMode, ignore_history, newly_ignored};
use super::snapshot::{Index, Snapshot, commit_tree};
use super::{Checkout, lossy_files};
use crate::worktree::prelude::*;

const MAX_CHECKPOINTS: usize = 100;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The limit for all the changed files of one repository. The largest are left out first.
const MAX_TOTAL_BYTES: u64 = 128 << 20;
/// The limit for the names of left-out files, which go into the commit's message.
const MAX_NAME_BYTES: usize = 16 << 10;
const AFTER_TURN: &str = "Checkpoint after a turn in ";
const OVERLAPPED: &str = ", overlapped by the next";
const LEFT_OUT: &str = "Left out: ";

/// The turn that a checkpoint follows.
pub struct AfterTurn {
    pub tab: TabId,
    /// The next turn began before the files had been copied.
    pub is_overlapped: bool,
}

pub struct CheckpointResult {
    pub checkpoint: Checkpoint,
    pub created: bool,
    pub uncaptured: Vec<String>,
}

/// The files of one worktree, either stored as a tree or as [`FrozenCopies`]. Paths are relative to that worktree.
pub(super) struct Capture<Files = Snapshot> {
    pub worktree: Repo,
    pub checkout: Checkout,
    pub is_first: bool,
    pub head: Option<String>,
    pub snapshot: Files,
    pub repositories: Vec<PathBuf>,
    /// A file that changed after this time may differ from the captured copy.
    pub began: SystemTime,
    /// The files that are too large, are mounted, or were once ignored.
    pub left_out: Vec<PathBuf>,
}

pub(super) struct FrozenCopies {
    /// A frozen index.
    pub index: Index,
    pub bytes: u64,
    pub changed: Vec<PathBuf>,
    /// Only running their filter can tell whether these files have changed.
    pub suspects: Vec<PathBuf>,
}

/// Copies of a task's files at one moment, not yet stored. Later changes in the worktrees do not affect them.
pub struct FrozenFiles(pub(super) Vec<Capture<FrozenCopies>>);

pub(super) fn prefix(owner: &TaskId) -> String {
    format!("refs/rove/checkpoints/{owner}/")
}

/// Oldest first.
pub async fn list(repo: &Repo, owner: &TaskId) -> Result<Vec<Checkpoint>> {
    let format = "--format=%(refname)%00%(objectname)%00%(tree)%00%(committerdate:unix)%00%(subject)%00%(body)";
    let parse = |line: &String| {
        let [name, commit, tree, seconds, subject, body] = line.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let left_out = body.strip_prefix(LEFT_OUT).and_then(|names| serde_json::from_str(names).ok());
        Some(Checkpoint {
            n: name.rsplit('/').next()?.parse().ok()?,
            r#ref: name.to_owned(),
            commit: commit.to_owned(),
            tree: tree.to_owned(),
            at: time::iso(seconds.parse::<i64>().ok()?.saturating_mul(1_000)),
            tab_id: subject.trim_end_matches(OVERLAPPED).strip_prefix(AFTER_TURN).map(str::to_owned),
            overlapped: subject.ends_with(OVERLAPPED).then_some(true),
            uncaptured: left_out.unwrap_or_default(),
        })
    };
    let lines = repo.read("for-each-ref").args([format, "--", &prefix(owner)]).lines().await?;
    let mut all: Vec<_> = lines.iter().filter_map(parse).collect();
    all.sort_by_key(|checkpoint| checkpoint.n);
    Ok(all)
}

impl FrozenFiles {
    /// `checkouts` are the task's worktrees that are on disk, beginning with its first.
    pub async fn of(git: &Git, checkouts: &[&Checkout]) -> Result<Self> {
        let mut captures = Vec::new();
        for checkout in checkouts {
            let worktree = checkout.open_with(git).await?;
            captures.push(Capture::copy(worktree, (*checkout).clone(), captures.is_empty()).await?);
        }
        Ok(Self(captures))
    }

    /// Stores the files as a checkpoint.
    pub async fn record(self, owner: &TaskId, after: Option<&AfterTurn>) -> Result<CheckpointResult> {
        record(&self.store().await?, owner, after).await
    }

    pub(super) async fn store(self) -> Result<Vec<Capture>> {
        let mut stored = Vec::new();
        for Capture { worktree, checkout, is_first, head, snapshot, began, repositories, left_out } in self.0 {
            let FrozenCopies { mut index, mut changed, suspects, .. } = snapshot;
            changed.extend(lossy_files::edited(&mut index, suspects).await?);
            let snapshot = Snapshot::take(index, changed).await?;
            stored.push(Capture { worktree, checkout, is_first, head, snapshot, began, repositories, left_out });
        }
        Ok(stored)
    }
}

impl Capture<FrozenCopies> {
    async fn copy(worktree: Repo, checkout: Checkout, is_first: bool) -> Result<Self> {
        let began = SystemTime::now();
        let changes = Changes::of(&worktree, Some(&checkout.base_commit), ListingMode::Quick);
        let (head, changes) = tokio::try_join!(worktree.tip("HEAD"), changes)?;
        let Changes { mut index, filters, mut to_store, suspects, ignored, once_ignored, mounts, .. } = changes;
        let candidates: BTreeSet<_> = to_store.iter().chain(&index.submodules).cloned().collect();
        let sorted = disk::run(worktree.root(), move |root| {
            let is_repository = |path: &PathBuf| disk::is_checkout(&root.join(path)) && !root.join(path).is_symlink();
            let repositories: Vec<_> = candidates.into_iter().filter(is_repository).collect();
            to_store.retain(|path| !repositories.contains(path));
            Ok((repositories, split_by_size(root, to_store), split_by_size(root, suspects)))
        });
        let (repositories, (changed, too_large), (suspects, large_suspects)) =
            sorted.await.describe("look at the changed files")?;
        let left_out =
            [too_large, lossy_files::edited(&mut index, large_suspects).await?, mounts, once_ignored].concat();
        let bytes = index.freeze([changed.clone(), suspects.clone()].concat(), filters).await?;
        ignore_history::remember(&worktree, ignored, changed.clone(), began).await?;
        let snapshot = FrozenCopies { index, bytes, changed, suspects };
        Ok(Self { worktree, checkout, is_first, head, snapshot, began, repositories, left_out })
    }
}

impl Capture {
    pub(super) fn show(&self, path: &Path) -> String {
        show(&self.worktree, self.is_first, path)
    }
}

/// A path as replies show it: relative for the first repository, and absolute for the others.
pub(super) fn show(worktree: &Repo, is_first: bool, path: &Path) -> String {
    if is_first { path.display().to_string() } else { worktree.root().join(path).display().to_string() }
}

pub(super) fn split_by_size(root: &Path, paths: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let size = |path: &Path| root.join(path).symlink_metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
    let mut sized: Vec<_> = paths.into_iter().map(|path| (size(&path), path)).collect();
    sized.sort();
    let (mut fitting, mut too_large, mut total) = (Vec::new(), Vec::new(), 0u64);
    for (bytes, path) in sized {
        total = total.saturating_add(bytes);
        if bytes <= MAX_FILE_BYTES && total <= MAX_TOTAL_BYTES { fitting.push(path) } else { too_large.push(path) }
    }
    (fitting, too_large)
}

pub(super) async fn record(
    captures: &[Capture],
    owner: &TaskId,
    after: Option<&AfterTurn>,
) -> Result<CheckpointResult> {
    let (mut uncaptured, mut histories) = (Vec::new(), Vec::new());
    for capture in captures {
        uncaptured.extend(capture.left_out.iter().chain(&capture.repositories).map(|path| capture.show(path)));
        histories.push(list(&capture.worktree, owner).await?);
    }
    let named = names_that_fit(&uncaptured);
    let last = histories.first().and_then(|history| history.last());
    // The last checkpoint can be reused only if it names every file that is left out now. Otherwise a rewind to it
    // would take such a file for a newer one.
    let files: Vec<_> = captures.iter().flat_map(|it| it.left_out.iter().map(|path| it.show(path))).collect();
    let names_all =
        |last: &&Checkpoint| named.iter().all(|name| last.uncaptured.contains(name) || !files.contains(name));
    if let Some(last) = last.filter(names_all) {
        let is_unchanged = |(capture, history): (&Capture, &Vec<Checkpoint>)| {
            history.iter().any(|earlier| earlier.n == last.n && earlier.tree == capture.snapshot.files)
        };
        if captures.iter().zip(&histories).all(is_unchanged) {
            return Ok(CheckpointResult { checkpoint: last.clone(), created: false, uncaptured });
        }
    }

    let subject = match after {
        None => "Checkpoint".to_owned(),
        Some(AfterTurn { tab, is_overlapped: false }) => format!("{AFTER_TURN}{tab}"),
        Some(AfterTurn { tab, is_overlapped: true }) => format!("{AFTER_TURN}{tab}{OVERLAPPED}"),
    };
    let message = message(&subject, &uncaptured);
    let n = last.map_or(1, |last| last.n + 1);
    for (capture, history) in captures.iter().zip(&histories).rev() {
        let Capture { worktree, checkout, is_first, head, snapshot, .. } = capture;
        let commit = commit_tree(worktree, &snapshot.files, head.as_slice(), &message).await?;
        let mut instructions = vec![format!("update {}{n}", prefix(owner)), commit, String::new()];
        for old in history.iter().filter(|old| old.n < n).rev().skip(MAX_CHECKPOINTS - 1) {
            instructions.extend([format!("delete {}", old.r#ref), String::new()]);
        }
        update_refs(worktree, instructions).await?;
        if let Err(cause) = newly_ignored::withdraw(worktree, checkout, *is_first, owner).await {
            tracing::warn!(task = %owner, "earlier checkpoints may hold files that are ignored now: {cause}");
        }
    }
    let vanished = || Error::internal("the checkpoint has vanished");
    let checkpoint = list(&captures.first().ok_or_else(vanished)?.worktree, owner).await?.pop().ok_or_else(vanished)?;
    Ok(CheckpointResult { checkpoint, created: true, uncaptured })
}

fn names_that_fit(names: &[String]) -> &[String] {
    let mut bytes = 0;
    let fits = |name: &&String| {
        bytes += name.len();
        bytes <= MAX_NAME_BYTES
    };
    &names[..names.iter().take_while(fits).count()]
}

pub(super) fn message(subject: &str, left_out: &[String]) -> String {
    match names_that_fit(left_out) {
        [] => subject.to_owned(),
        named => format!("{subject}\n\n{LEFT_OUT}{}", json!(named)),
    }
}

pub(super) async fn update_refs(repo: &Repo, instructions: impl IntoIterator<Item = String>) -> Result<()> {
    repo.write("update-ref").args(["-z", "--stdin"]).input(instructions).run().await
}

/// Gives a task's checkpoints to `heir`, or deletes them if there is none. Safe to repeat.
pub async fn transfer_or_delete(repo: &Repo, owner: &TaskId, heir: Option<&TaskId>) -> Result<()> {
    let instructions = |old: Checkpoint| {
        let made = heir.map(|heir| [format!("update {}{}", prefix(heir), old.n), old.commit, String::new()]);
        made.into_iter().flatten().chain([format!("delete {}", old.r#ref), String::new()])
    };
    let all = list(repo, owner).await?;
    if all.is_empty() { Ok(()) } else { update_refs(repo, all.into_iter().flat_map(instructions)).await }
}
