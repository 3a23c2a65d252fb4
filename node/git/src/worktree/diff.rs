//! Shows what a worktree has changed, as a list of files or as a patch.
//!
//! Git does the comparing, so a link is compared as text and is never followed. Git is given a copy of the index,
//! because it would otherwise refresh the real one.

use rove_proto::pb::{DiffScope, PreviewKind};

use super::confined::{FileStart, InnerPath};
use super::inventory::once_ignored;
use super::raw_change::RawChange;
use super::snapshot::Index;
use super::{Checkout, Target};
use crate::repo::Excerpt;
use crate::worktree::prelude::*;

const MAX_LIST_BYTES: usize = 2 << 20;
const MAX_TEXT_BYTES: usize = 2 << 20;
/// Git looks this far for a NUL to tell that a file is binary.
const SNIFFED_BYTES: usize = 8_000;
/// Options that give a plain patch, whatever the user's settings say, and that run no other program.
pub(super) const PLAIN_PATCH: [&str; 8] = [
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--no-relative",
    "--find-renames",
    "--submodule=short",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

/// A base, and the commit at which the worktree's history forks from it.
pub struct MergeBase {
    pub name: String,
    pub commit: String,
}

impl MergeBase {
    /// The merge base with the branch that the checkout would land on.
    pub async fn of(repo: &Repo, checkout: &Checkout, tip: &str) -> Result<Option<Self>> {
        let Ok(target) = Target::find(repo, &checkout.base_ref, tip, &checkout.branch).await else { return Ok(None) };
        Ok(repo.merge_base(&target.base.commit, tip).await?.map(|commit| Self { name: target.base.name, commit }))
    }

    /// `None` unless `name` is a commit that has history in common with the worktree.
    pub async fn from(worktree: &Repo, name: &str) -> Result<Option<Self>> {
        let base = worktree.resolve(name).await.ok().flatten();
        let Some((base, tip)) = base.zip(worktree.tip("HEAD").await?) else { return Ok(None) };
        let commit = worktree.read("merge-base").args([base, tip]).optional_text().await?;
        Ok(commit.map(|commit| Self { name: name.to_owned(), commit }))
    }
}

/// Two states of a worktree.
pub struct Comparison<'a> {
    worktree: &'a Repo,
    scope: DiffScope,
    /// With only one revision, the other side is the files on disk.
    revisions: Vec<String>,
    index: Option<Index>,
    /// Names the untracked files that are left out because they were ignored.
    pub warning: Option<String>,
}

impl<'a> Comparison<'a> {
    /// Compares two commits or trees. No worktree is needed or read.
    pub fn committed(repo: &'a Repo, range: [String; 2]) -> Self {
        Self { worktree: repo, scope: DiffScope::Branch, revisions: range.into(), index: None, warning: None }
    }

    /// Compares the worktree's files with `fork`, or else with HEAD. `base` is the commit that the task began at.
    pub async fn with_files(worktree: &'a Repo, fork: Option<String>, base: Option<&str>) -> Result<Self> {
        let (scope, start) = match (fork, worktree.tip("HEAD").await?) {
            (Some(fork), _) => (DiffScope::Task, fork),
            (None, Some(tip)) => (DiffScope::Working, tip),
            (None, None) => {
                (DiffScope::Working, worktree.read("hash-object").args(["-t", "tree", "--stdin"]).text().await?)
            }
        };
        let (index, warning) = with_untracked(worktree, base).await?;
        Ok(Self { worktree, scope, revisions: vec![start], index: Some(index), warning })
    }

    async fn diff(&self, options: &[&str], path: Option<&InnerPath>, limit: usize) -> Result<Excerpt> {
        let diff = self.index.as_ref().map_or_else(|| self.worktree.read("diff"), |index| index.command("diff"));
        let diff = without_hooks(diff).config("diff.autoRefreshIndex=true").config("core.quotePath=false");
        let diff = diff.env("GIT_LITERAL_PATHSPECS", "1").args(PLAIN_PATCH).args(options);
        // A setting must not hide a submodule's change that would land.
        let diff = diff.args(self.index.is_none().then_some("--ignore-submodules=none")).args(&self.revisions);
        diff.arg("--").args(path.map(InnerPath::as_path)).at_most(limit).await
    }

    /// The changed files, and whether there are more.
    pub async fn files(&self) -> Result<(Vec<pb::ChangedFile>, bool)> {
        let names = self.diff(&["--raw", "-z"], None, MAX_LIST_BYTES).await?;
        // The larger limit leaves room for all the files of the first list.
        let counts = self.diff(&["--numstat", "-z"], None, MAX_LIST_BYTES * 4).await?;
        let others = self.worktree.read("ls-files").args(["-z", "--others", "--exclude-standard"]);
        let others = if self.index.is_some() { Some(others.at_most(MAX_LIST_BYTES).await?) } else { None };
        let untracked: BTreeSet<_> = others.iter().flat_map(Excerpt::records).collect();

        let counts = line_counts(&counts);
        let mut records = names.records();
        let mut files = Vec::new();
        while let Some(change) = records.next().and_then(RawChange::parse) {
            let old_path = if matches!(change.letter, 'R' | 'C') { records.next() } else { None };
            let Some(path) = records.next() else { break };
            let counts = counts.get(path).copied();
            let [added, deleted] = counts.unwrap_or_default();
            let status = if change.letter == 'A' && untracked.contains(path) { '?' } else { change.letter }.into();
            let garbled = old_path.into_iter().chain([path]).any(|name| str::from_utf8(name).is_err()).then_some(true);
            let (path, old_path) = (text(path), old_path.map(text));
            let scope = self.scope.into();
            let change = Some(change.summary(counts, old_path.as_deref()));
            files.push(pb::ChangedFile { path, status, added, deleted, scope, old_path, change, garbled });
        }
        Ok((files, names.is_cut))
    }

    pub async fn preview(&self, path: &InnerPath, ignore_whitespace: bool) -> Result<pb::WorktreeDiffFileReply> {
        let reply = |kind: PreviewKind| pb::WorktreeDiffFileReply { kind: kind.into(), ..Default::default() };
        let options: &[&str] = if ignore_whitespace { &["--ignore-all-space"] } else { &[] };
        let patch = self.diff(options, Some(path), MAX_TEXT_BYTES).await?;
        let (shown, truncated) = (text(&patch.bytes), patch.is_cut.then_some(true));
        let has_line = |start| shown.lines().any(|line| line.starts_with(start));
        let is_only_binary = has_line("Binary files ") && !has_line("@@");
        let diff = pb::WorktreeDiffFileReply { text: Some(shown), truncated, ..reply(PreviewKind::Diff) };
        if !patch.bytes.is_empty() && !is_only_binary {
            return Ok(diff);
        }
        let file = match &self.revisions[..] {
            [_, committed] => self.committed_file(committed, path).await?,
            _ => path.read(self.worktree.root(), MAX_TEXT_BYTES).await?,
        };
        Ok(match file {
            None if is_only_binary => diff,
            Some(file) if is_only_binary || file.bytes.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0) => {
                pb::WorktreeDiffFileReply { size: Some(file.size), ..reply(PreviewKind::Binary) }
            }
            Some(file) if !ignore_whitespace => pb::WorktreeDiffFileReply {
                text: Some(text(&file.bytes)),
                size: Some(file.size),
                truncated: (file.size > MAX_TEXT_BYTES as u64).then_some(true),
                ..reply(PreviewKind::Code)
            },
            _ => reply(PreviewKind::Empty),
        })
    }

    async fn committed_file(&self, tree: &str, path: &InnerPath) -> Result<Option<FileStart>> {
        let list = self.worktree.read("ls-tree").env("GIT_LITERAL_PATHSPECS", "1").args(["--long", "-z", tree, "--"]);
        let listed = list.arg(path.as_path()).at_most(MAX_LIST_BYTES).await?;
        let entry = listed.records().next().map(text).unwrap_or_default();
        let Some((about, name)) = entry.split_once('\t') else { return Ok(None) };
        let [_, "blob", object, size] = about.split_whitespace().collect::<Vec<_>>()[..] else { return Ok(None) };
        // For a folder, git lists what is in it.
        if !Path::new(".").join(name).components().eq(Path::new(".").join(path.as_path()).components()) {
            return Ok(None);
        }
        let bytes = self.worktree.read("cat-file").args(["blob", object]).at_most(MAX_TEXT_BYTES).await?.bytes;
        Ok(Some(FileStart { real_path: name.into(), size: size.parse().unwrap_or_default(), bytes }))
    }
}

/// A copy of the index that knows of the untracked files. Their contents are not stored.
async fn with_untracked(worktree: &Repo, base: Option<&str>) -> Result<(Index, Option<String>)> {
    let mut index = Index::of(worktree).await?;
    index.make_private().await?;
    let add = without_hooks(index.command("add")).args(["--intent-to-add", "--ignore-errors", "--sparse"]);
    let withheld = once_ignored::all(&index, base).await?;
    let add = once_ignored::all_but(add, &withheld);
    // `git add` exits with 1 after it has skipped a nested repository that has no commit.
    add.optional_text().await.map(|_| (index, once_ignored::warning(&withheld)))
}

/// Writing even a copy of the index would run a hook.
fn without_hooks(command: Command) -> Command {
    command.config("core.hooksPath=/dev/null")
}

/// Lines added and deleted, by path.
fn line_counts(numstat: &Excerpt) -> HashMap<&[u8], [Option<u32>; 2]> {
    let (mut records, mut counts) = (numstat.records(), HashMap::new());
    while let Some(record) = records.next() {
        let [added, deleted, path] = record.splitn(3, |byte| *byte == b'\t').collect::<Vec<_>>()[..] else { continue };
        // A rename has its two names in records of their own.
        let path = if path.is_empty() { records.nth(1) } else { Some(path) };
        counts.extend(path.map(|path| (path, [added, deleted].map(|count| text(count).parse().ok()))));
    }
    counts
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
