//! Takes a newly ignored file out of earlier checkpoints and rewind salvage, so that pushing every ref does not publish
//! it.
//!
//! The ignore rule may be a mistake, so the removed versions become salvage outside git.

use rove_proto::pb::Checkpoint;

use super::disposable::{is_tool_made, patterns};
use crate::worktree::difference::index_entry;
use crate::worktree::ignore_rules::{self, IgnoreRule};
use crate::worktree::overlay::{self, Edit};
use crate::worktree::prelude::*;
use crate::worktree::salvage::{self, Salvage};
use crate::worktree::snapshot::{Index, commit_command};
use crate::worktree::{Checkout, checkpoint, shown, some_of};

/// `is_first` says whether this is the task's first worktree.
pub async fn withdraw(worktree: &Repo, checkout: &Checkout, is_first: bool, owner: &TaskId) -> Result<()> {
    // A sandbox holds its own checkpoints, but its salvage is in the repository.
    let repo =
        if checkout.sandbox_dir().is_some() { &Repo::open(worktree.git(), &checkout.repo).await? } else { worktree };
    let (checkpoints, rewinds) = tokio::try_join!(checkpoint::list(worktree, owner), salvage::of_rewinds(repo, owner))?;
    let mut added = added_by(worktree, checkpoints.iter().map(|it| &it.commit).collect()).await?;
    added.extend(added_by(repo, rewinds.iter().flat_map(|it| it.staged.iter().chain([&it.commit])).collect()).await?);
    let ignored = ignored_among(worktree, &checkout.base_commit, added).await?;
    if ignored.is_empty() {
        return Ok(());
    }
    let mut withdrawal = Withdrawal { checkout, ignored, kept: HashSet::new() };

    for Checkpoint { r#ref, commit, uncaptured, .. } in checkpoints {
        let Some(mut stripped) = withdrawal.strip(worktree, &commit).await? else { continue };
        let named = stripped.work.iter().map(|path| checkpoint::show(worktree, is_first, path));
        let named: Vec<_> = uncaptured.into_iter().chain(named).collect();
        stripped.message = checkpoint::message(stripped.message.lines().next().unwrap_or_default(), &named);
        // The other parent is dropped, because it holds the staged files, which may include the ignored one.
        let new = stripped.commit(worktree, None).await?;
        checkpoint::update_refs(worktree, [format!("update {ref}", ref = r#ref), new, commit]).await?;
    }
    // Salvage is never destroyed, not even a cache's.
    withdrawal.ignored.retain(|_, file| !file.is_in_cache);
    for rewind in rewinds {
        let (mut staged, mut names) = (None, BTreeSet::new());
        if let Some(old) = &rewind.staged
            && let Some(stripped) = withdrawal.strip(repo, old).await?
        {
            names.extend(stripped.work.clone());
            staged = Some(stripped.commit(repo, None).await?);
        }
        let stripped = match withdrawal.strip(repo, &rewind.commit).await? {
            None if staged.is_some() => StrippedCommit::read(repo, &rewind.commit).await?,
            stripped => stripped,
        };
        if let Some(mut stripped) = stripped {
            names.extend(stripped.work.clone());
            stripped.message += &format!("\n{}{}", salvage::WITHDRAWN, some_of(&shown(names)));
            let new = stripped.commit(repo, staged.or(rewind.staged)).await?;
            salvage::replace(repo, &rewind.name, &rewind.commit, &new).await?;
        }
    }
    Ok(())
}

/// The files that any of `commits` has, and the HEAD that it was made on lacks.
async fn added_by(repo: &Repo, commits: Vec<&String>) -> Result<BTreeSet<PathBuf>> {
    if commits.is_empty() {
        return Ok(BTreeSet::new());
    }
    let log = repo.read("log").args(["--no-walk", "--no-show-signature", "--format=", "--diff-merges=first-parent"]);
    let log = log.args(["--no-renames", "--diff-filter=A", "--name-only", "-z"]).args(commits).arg("--");
    log.paths().await.map(BTreeSet::from_iter)
}

struct IgnoredFile {
    rule: IgnoreRule,
    is_on_disk: bool,
    is_in_cache: bool,
}

/// The `paths` that are ignored now, and so may have to be taken out.
async fn ignored_among(
    worktree: &Repo,
    base: &str,
    mut paths: BTreeSet<PathBuf>,
) -> Result<HashMap<PathBuf, IgnoredFile>> {
    let reachable = disk::run(worktree.root(), move |root| {
        // Git refuses to look behind a link, or into a submodule.
        let is_closed = |folder: &&Path| disk::is_file(&root.join(folder)) || disk::is_checkout(&root.join(folder));
        let closed: Vec<_> = folders_above(&paths).into_iter().filter(is_closed).map(Path::to_owned).collect();
        paths.retain(|path| path.parent().is_none_or(|folder| !disk::is_within(folder, &closed)));
        Ok(paths)
    });
    let reachable = reachable.await.describe("look for newly ignored files")?;
    let rules = ignore_rules::check(worktree, reachable.iter()).await?.ignored;
    let ignored = disk::run(worktree.root(), move |root| {
        let is_cache = |folder: &&Path| is_tool_made(&root.join(folder));
        let caches: Vec<_> = folders_above(rules.keys()).into_iter().filter(is_cache).map(Path::to_owned).collect();
        let describe = |(path, rule): (PathBuf, IgnoreRule)| {
            let (is_on_disk, is_in_cache) = (disk::is_file(&root.join(&path)), disk::is_within(&path, &caches));
            // A cache's files are not salvaged, so the last copy of one stays where it is.
            (is_on_disk || !is_in_cache).then_some((path, IgnoredFile { rule, is_on_disk, is_in_cache }))
        };
        Ok(rules.into_iter().filter_map(describe).collect::<HashMap<_, _>>())
    });
    let mut ignored = ignored.await.describe("look for newly ignored files")?;
    let new = rules_new_to(worktree, base, ignored.values().collect()).await;
    ignored.retain(|_, file| file.is_on_disk || new.contains(&file.rule));
    Ok(ignored)
}

/// Of the rules that match files no longer on disk, those that `tree` lacks. If `tree` had both a file and its rule,
/// somebody added the file on purpose. The same is assumed for a rule from outside the worktree, whose age is unknown.
async fn rules_new_to(repo: &Repo, tree: &str, files: Vec<&IgnoredFile>) -> HashSet<IgnoreRule> {
    let is_in_worktree = |rule: &&IgnoreRule| rule.file.is_relative() && rule.file.ends_with(".gitignore");
    let rules: HashSet<_> =
        files.iter().filter(|it| !it.is_on_disk).map(|it| &it.rule).filter(is_in_worktree).collect();
    let mut new = HashSet::new();
    for rule in rules {
        let name = OsString::from_iter([tree.as_ref(), ":".as_ref(), rule.file.as_os_str()]);
        let text = repo.read("cat-file").arg("blob").arg(name).bytes().await.unwrap_or_default();
        new.extend((!patterns(&text).contains(&rule.pattern.trim_ascii())).then(|| rule.clone()));
    }
    new
}

/// The folders that contain `paths`, apart from the worktree itself.
fn folders_above<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> HashSet<&'a Path> {
    paths.into_iter().flat_map(|path| path.ancestors().skip(1)).filter(|folder| *folder != Path::new("")).collect()
}

struct Withdrawal<'a> {
    checkout: &'a Checkout,
    ignored: HashMap<PathBuf, IgnoredFile>,
    /// The versions that have become salvage.
    kept: HashSet<(PathBuf, Option<String>)>,
}

impl Withdrawal<'_> {
    /// Salvages the ignored files of `commit`, and returns the commit without them. `None` if it has none.
    async fn strip(&mut self, repo: &Repo, commit: &str) -> Result<Option<StrippedCommit>> {
        let Some(old) = StrippedCommit::read(repo, commit).await? else { return Ok(None) };
        // Files that were committed at the time are on the branch anyway.
        let mut removed = overlay::edits(repo, &old.head, &old.tree).await?;
        let ignored = |edit: &Edit| self.ignored.get(&edit.path).filter(|_| edit.before.is_none());
        let new = rules_new_to(repo, &old.tree, removed.iter().filter_map(ignored).collect()).await;
        removed.retain(|edit| ignored(edit).is_some_and(|file| file.is_on_disk || new.contains(&file.rule)));
        if removed.is_empty() {
            return Ok(None);
        }
        let work: Vec<_> = removed.iter().filter(|edit| ignored(edit).is_some_and(|file| !file.is_in_cache)).collect();
        let unkept = work.iter().copied().filter(|edit| self.kept.insert((edit.path.clone(), edit.after.clone())));
        keep(repo, self.checkout, unkept.collect()).await?;

        let mut index = Index::holding(repo, Vec::new()).await?;
        overlay::not_sparse(index.command("read-tree")).arg(&old.tree).run().await?;
        let remove = overlay::not_sparse(index.command("update-index")).args(["--force-remove", "-z", "--stdin"]);
        remove.input(removed.iter().map(|edit| &edit.path)).run().await?;
        let work = work.iter().map(|edit| edit.path.clone()).collect();
        Ok(Some(StrippedCommit { tree: index.write_tree().await?, work, ..old }))
    }
}

/// One of Rove's commits, to be made again with a changed tree.
struct StrippedCommit {
    head: String,
    tree: String,
    at: String,
    message: String,
    /// The files that were taken out, apart from those that a tool made.
    work: Vec<PathBuf>,
}

impl StrippedCommit {
    /// Reads a commit unchanged. `None` if it has no parent.
    async fn read(repo: &Repo, commit: &str) -> Result<Option<Self>> {
        let describe = repo.read("rev-list").args(["-1", "--no-commit-header", "--format=%T%x00%P%x00%cI%x00%B"]);
        let described = describe.args([commit, "--"]).text().await?;
        let [tree, parents, at, message] = described.splitn(4, '\0').collect::<Vec<_>>()[..] else { return Ok(None) };
        let [tree, at, message] = [tree, at, message.trim_end()].map(str::to_owned);
        let head = parents.split_whitespace().next().map(str::to_owned);
        Ok(head.map(|head| Self { head, tree, at, message, work: Vec::new() }))
    }

    async fn commit(self, repo: &Repo, staged: Option<String>) -> Result<String> {
        let parents: Vec<_> = [self.head].into_iter().chain(staged).collect();
        commit_command(repo, &self.tree, &parents, &self.message).env("GIT_COMMITTER_DATE", &self.at).text().await
    }
}

async fn keep(repo: &Repo, checkout: &Checkout, files: Vec<&Edit>) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let entries: Vec<OsString> =
        files.iter().filter_map(|edit| Some(index_entry(edit.after.as_ref()?, &edit.path))).collect();
    let mut index = Index::holding(repo, entries).await?;
    let folder = index.scratch_folder().await?;
    overlay::not_sparse(index.command("checkout-index")).args(["--all", "--prefix"]).arg(folder.join("")).run().await?;
    // The folder is moved whole, so no link that a sandbox has put in it is followed.
    if disk::check(&folder, Path::is_symlink).await {
        return Err(Error::internal("the files were not checked out"));
    }
    let (salvage, fallback) = (Salvage::new(&checkout.branch), salvage::folder_beside(&folder));
    let moved = salvage.move_files(repo.git(), &checkout.repo, &folder, vec![PathBuf::new()], fallback);
    moved.await?.failure.map_or(Ok(()), Err).describe("keep the files that are ignored now")
}
