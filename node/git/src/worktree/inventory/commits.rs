//! Finds the commits that would be lost with a git folder.

use crate::worktree::prelude::*;

/// The refs that outlast a worktree.
pub(in crate::worktree) const LASTING_REFS: [&str; 4] =
    ["--branches", "--tags", "--remotes", "--glob=refs/rove/salvage"];
/// Where a paused rebase or merge notes the changes that it put aside.
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

/// Reads a git folder whose checkout may be gone.
fn read(git: &Git, git_dir: &Path, subcommand: &'static str) -> Command {
    git.read(git_dir, subcommand).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", git_dir)
}

fn rev_list(git: &Git, git_dir: &Path) -> Command {
    read(git, git_dir, "rev-list").arg("--ignore-missing")
}

/// The HEAD of a worktree, if no lasting ref leads to it.
pub(super) async fn detached(git: &Git, git_dir: &Path) -> Result<Option<String>> {
    Ok(rev_list(git, git_dir).args(["-1", "HEAD", "--not"]).args(LASTING_REFS).arg("--").lines().await?.pop())
}

/// The newest commits that HEAD, its reflog or a worktree's own refs reach, and that none of `holders` reaches.
pub(in crate::worktree) async fn unreachable_from(git: &Git, git_dir: &Path, holders: &[&str]) -> Result<Vec<String>> {
    let logged = BTreeSet::from_iter(rev_list(git, git_dir).args(["--walk-reflogs", "HEAD", "--"]).lines().await?);
    let walk = rev_list(git, git_dir).args(["--parents", "HEAD", "--glob=refs/worktree"]).args(logged);
    let lines = walk.arg("--not").args(holders).arg("--").lines().await?;
    let parents: HashSet<_> = lines.iter().flat_map(|line| line.split(' ').skip(1)).collect();
    let commits = lines.iter().filter_map(|line| line.split(' ').next());
    Ok(commits.filter(|commit| !parents.contains(commit)).map(str::to_owned).collect())
}

/// The tree of an index whose files have vanished, and its HEAD, if the two differ.
pub(in crate::worktree) async fn staged(git: &Git, git_dir: &Path) -> Result<Option<(String, String)>> {
    let tree = read(git, git_dir, "write-tree").arg("--missing-ok").text().await?;
    let head = read(git, git_dir, "rev-parse").args(["HEAD", "HEAD^{tree}"]).text().await?;
    Ok(head.split_once('\n').filter(|(_, committed)| *committed != tree).map(|(head, _)| (tree.clone(), head.into())))
}

pub(in crate::worktree) async fn autostashes(repo: &Repo) -> Vec<String> {
    let mut commits = Vec::new();
    for name in AUTOSTASHES {
        let stash = disk::run(&repo.git_dir().join(name), |file| rove_os::sandbox::read(file, 100)).await;
        let commit = stash.map(|commit| String::from_utf8_lossy(commit.trim_ascii()).into_owned());
        // Check the id, because a sandbox may have written it and it goes on command lines.
        commits.extend(commit.ok().filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit())));
    }
    commits
}

/// The tips of the commits that a repository has beyond its remotes and the `pinned` commits.
pub(super) async fn unpushed(git: &Git, git_dir: &Path, pinned: &[String]) -> Result<Vec<String>> {
    let rev_list = || rev_list(git, git_dir);
    let unpushed = rev_list().args(["--all", "--not", "--remotes"]).args(pinned).arg("--").lines().await?;
    if unpushed.is_empty() {
        return Ok(unpushed);
    }
    let unpushed = HashSet::<String>::from_iter(unpushed);
    // Tags come with a clone, so one counts only if a reflog shows that its commit was worked on here.
    let mut tips = rev_list().args(["--no-walk", "--reflog", "--exclude=refs/tags/*", "--all", "--"]).lines().await?;
    tips.retain(|tip| unpushed.contains(tip));
    tips.extend(rev_list().args(["--walk-reflogs", "refs/stash", "--"]).lines().await?);
    Ok(tips)
}

/// The submodules kept in a worktree's `git_dir`, other than those `in_use`, that have unpushed commits.
pub(in crate::worktree) async fn unused_modules(
    repo: &Repo,
    git_dir: &Path,
    base: &str,
    in_use: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let mut modules = disk::run(git_dir, disk::module_dirs).await.describe("list the submodules")?;
    modules.retain(|module| !in_use.contains(module));
    if modules.is_empty() {
        return Ok(modules);
    }
    // The submodules' paths are no longer known, so every commit that the base pins is tried on each of them.
    let folders = repo.read("ls-tree").args(["-r", "-d", "--format=%(objecttype) %(objectname)", base]).lines().await?;
    let pins: Vec<_> = folders.iter().filter_map(|line| line.strip_prefix("commit ")).map(str::to_owned).collect();
    let mut found = Vec::new();
    for module in modules {
        if !unpushed(repo.git(), &module, &pins).await?.is_empty() {
            found.push(module);
        }
    }
    Ok(found)
}
