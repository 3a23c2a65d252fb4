//! Restores salvage. The salvage is copied, so it stays as it is, and no existing file is overwritten.

use super::folders::new_folder;
use super::kept::{SalvageForm, SalvageItem};
use super::{REFS, WITHDRAWN};
use crate::worktree::prelude::*;
use crate::worktree::snapshot::{AUTHOR_EMAIL, SALVAGE_SUBJECT, STAGED_SUBJECT};
use crate::worktree::{mounts, naming, overlay, shown, some_of};

/// The default folder to restore into.
const RESTORED: &str = "restored";

pub struct Restored {
    pub folder: PathBuf,
    /// For a ref: the branch that is checked out there, then one for each further commit that it kept.
    pub branches: Vec<String>,
    pub warnings: Vec<String>,
}

pub async fn restore(git: &Git, kept: &SalvageItem, to: Option<PathBuf>) -> Result<Restored> {
    let name = match &kept.form {
        SalvageForm::Ref { .. } => kept.name.trim_start_matches(REFS).replace('/', "-"),
        SalvageForm::Folder(path) | SalvageForm::File(path) => {
            path.file_name().unwrap_or_default().to_string_lossy().into_owned()
        }
    };
    let (own_name, to) = (name.clone(), to.map(|to| to.components().collect::<PathBuf>()));
    let usual = git.state(RESTORED);
    let folder = disk::run(&usual, move |usual| to.map_or_else(|| new_folder(usual, &own_name), Ok));
    let folder = folder.await.describe("make a folder to restore into")?;
    let mut warnings = Vec::new();
    let branches = match &kept.form {
        SalvageForm::Ref { repo, commit } => {
            warnings = withdrawn_from(repo, commit).await?;
            check_out(repo, commit, &name, &folder).await?
        }
        SalvageForm::Folder(from) => copy(from, folder.clone()).await.map(|()| Vec::new())?,
        SalvageForm::File(from) => copy(from, folder.join(name)).await.map(|()| Vec::new())?,
    };
    Ok(Restored { folder, branches, warnings })
}

async fn withdrawn_from(repo: &Repo, commit: &str) -> Result<Vec<String>> {
    let body = repo.read("rev-list").args(["-1", "--no-commit-header", "--format=%b", commit, "--"]).lines().await?;
    let warning = |names| format!("these came to be ignored, and are in a folder that salvage-list shows: {names}");
    Ok(body.iter().filter_map(|line| line.strip_prefix(WITHDRAWN)).map(warning).collect())
}

struct SalvagedCommit {
    head: String,
    staged: Option<String>,
    others: Vec<String>,
}

impl SalvagedCommit {
    async fn read(repo: &Repo, commit: &str) -> Result<Self> {
        let describe = repo.read("rev-list").args(["--no-walk=unsorted", "--no-commit-header", "--format=%H %ae %s"]);
        let lines = describe.args([commit, &format!("{commit}^@"), "--"]).lines().await?;
        let described: Vec<_> = lines.iter().filter_map(|line| line.split_once(' ')).collect();
        let is_own = |about: &str, subject: &str| about.starts_with(&format!("{AUTHOR_EMAIL} {subject}"));
        let mut saved = Self { head: commit.to_owned(), staged: None, others: Vec::new() };
        // A commit that Rove did not make was kept as it was, and has no parts.
        if let [(_, about), (head, _), others @ ..] = &described[..]
            && is_own(about, SALVAGE_SUBJECT)
        {
            saved.head = (*head).to_owned();
            for (other, about) in others {
                match is_own(about, STAGED_SUBJECT) {
                    true => saved.staged = Some((*other).to_owned()),
                    false => saved.others.push((*other).to_owned()),
                }
            }
        }
        Ok(saved)
    }
}

/// Makes a worktree with the HEAD, the index and the files that were saved. Returns the branches that it made.
async fn check_out(repo: &Repo, commit: &str, name: &str, folder: &Path) -> Result<Vec<String>> {
    if !disk::check(folder, disk::is_vacant).await {
        let message = format!("{} is not empty, and a ref is restored as a new worktree", folder.display());
        return Err(Error::new(Code::WorktreeNameTaken, message).hint("Name a new folder, or leave --to out."));
    }
    // The commit may come from a sandbox, and contain scripts that a hook would run.
    let saved = SalvagedCommit::read(repo, commit).await?;
    let git = repo.git().without_hooks();
    let mut branches = Vec::new();
    {
        let _guard = repo.lock(Lock::Worktrees).await;
        let taken = repo.names_under("refs/heads/").await?;
        let stem = format!("restored-{name}");
        let free = naming::numbered(&stem, "-").filter(|name| !taken.contains(name));
        branches.extend(free.take(1 + saved.others.len()));
        for (branch, tip) in branches.iter().zip([&saved.head].into_iter().chain(&saved.others)) {
            git.write(repo.root(), "branch").args(["--no-track", "--", branch, tip]).run().await?;
        }
        let add = git.write(repo.root(), "worktree").args(["add", "--quiet", "--no-checkout", "--"]).arg(folder);
        add.args(branches.first()).run().await?;
    }
    let read_tree = || overlay::not_sparse(git.write(folder, "read-tree")).args(["--reset", "--no-recurse-submodules"]);
    read_tree().args(["-u", commit]).run().await?;
    read_tree().arg(saved.staged.unwrap_or(saved.head)).run().await?;
    Ok(branches)
}

async fn copy(from: &Path, to: PathBuf) -> Result<()> {
    let shown_to = to.display().to_string();
    let copied = disk::run(from, move |from| {
        if disk::real_place(&to).starts_with(disk::real_place(from)) {
            return Err(io::Error::other("that is inside the salvage itself"));
        }
        let (pairs, in_the_way) = plan_copy(from, &to)?;
        if in_the_way.is_empty() {
            fs::create_dir_all(to.parent().unwrap_or(&to))?;
            pairs.iter().try_for_each(|(from, to)| copy_one(from, to))?;
            // Permissions are set last, because a folder may be read-only.
            for (from, to) in pairs.iter().rev().filter(|(from, _)| !from.is_symlink()) {
                fs::set_permissions(to, from.metadata()?.permissions())?;
            }
        }
        Ok(shown(in_the_way))
    });
    let in_the_way = copied.await.describe(format!("copy {} to {shown_to}", from.display()))?;
    if in_the_way.is_empty() {
        return Ok(());
    }
    let refusal = Error::new(Code::WorktreeNameTaken, format!("restoring would overwrite {}", some_of(&in_the_way)));
    Err(refusal.files(in_the_way).hint("Move that away, name another folder, or leave --to out."))
}

type Pair = (PathBuf, PathBuf);

/// What to copy, each folder before its contents, and the paths under `to` that are taken.
fn plan_copy(from: &Path, to: &Path) -> io::Result<(Vec<Pair>, Vec<PathBuf>)> {
    let mounted: Vec<_> = mounts::within(from).iter().map(|mount| from.join(mount)).collect();
    let (mut pairs, mut in_the_way) = (Vec::new(), Vec::new());
    let mut pending = vec![(from.to_owned(), to.canonicalize().unwrap_or_else(|_| to.to_owned()))];
    while let Some((from, to)) = pending.pop() {
        let is_folder = from.symlink_metadata()?.is_dir();
        if mounted.contains(&from) || !is_folder && !disk::is_file(&from) {
            continue;
        }
        match to.symlink_metadata() {
            Ok(there) if is_folder && there.is_dir() => {}
            Ok(_) => {
                in_the_way.push(to);
                continue;
            }
            Err(_) => pairs.push((from.clone(), to.clone())),
        }
        if is_folder {
            pending.extend(disk::children(&from)?.iter().map(|child| (child.path(), to.join(child.file_name()))));
        }
    }
    Ok((pairs, in_the_way))
}

fn copy_one(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)
    } else if metadata.is_dir() {
        disk::create_private(to)
    } else {
        reflink_copy::reflink_or_copy(from, to)?;
        File::open(to)?.set_modified(metadata.modified()?)
    }
}
