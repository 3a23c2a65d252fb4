//! Reads the check of a commit, and lays out the files that it runs on: in a lasting worktree, or in a sandbox.

use rove_os::sandbox::SandboxDir;
use rove_proto::{is_blank, user_text};
use sha2::{Digest, Sha256};

use super::entry::{self, WorktreeEntry};
use super::{Checkout, sandboxed};
use crate::worktree::prelude::*;

pub const SCRIPT: &str = ".rove/check.sh";
const SCRIPT_FOLDER: &str = ".rove";
const MAX_SCRIPT_BYTES: usize = 1 << 20;
const PARENT: &str = "checks";
const WORKTREE: &str = "rove-check";
/// The index as Rove left it. A check may mark files in git's own as unchanged, or break it.
const OWN_INDEX: &str = "rove-index";
/// All else in the worktree's entry, such as a lock, sparse patterns or half a rebase, is deleted before a check.
const KEPT_IN_ENTRY: [&str; 6] = ["HEAD", "commondir", "gitdir", "modules", "reftable", OWN_INDEX];
/// The user's settings could make git leave files out, or overlook a change.
const EXACT: [&str; 8] = [
    "core.sparseCheckout=false",
    "core.fileMode=true",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "submodule.recurse=false",
];

pub struct CheckScript {
    /// The id of its blob.
    pub id: String,
    /// Without a byte-order mark or carriage returns.
    pub text: String,
}

/// The check that `commit` has, unless that is blank.
pub async fn script(repo: &Repo, commit: &str) -> Result<Option<CheckScript>> {
    let commit = require_commit(repo, commit).await?;
    let listed = repo.read("ls-tree").args(["--full-tree", &commit, "--", SCRIPT]).text().await?;
    let refuse = |why: &str| Error::new(Code::BadSettings, format!("cannot read {SCRIPT} of {commit}: {why}"));
    let id = match listed.split_whitespace().collect::<Vec<_>>()[..] {
        [] => return Ok(None),
        [mode, _, id, ..] if mode.starts_with("100") => id.to_owned(),
        // A link would lead to a file of the commit that is being checked.
        _ => return Err(refuse("it is not a regular file")),
    };
    let saved = repo.read("cat-file").args(["blob", &id]).at_most(MAX_SCRIPT_BYTES + 1).await?;
    let text = user_text::read(&saved.bytes[..], MAX_SCRIPT_BYTES).map_err(|cause| refuse(&cause.to_string()))?;
    if text.contains('\0') {
        return Err(refuse("it holds a NUL, and so is not UTF-8 text"));
    }
    Ok((!is_blank(&text)).then_some(CheckScript { id, text }))
}

async fn require_commit(repo: &Repo, commit: &str) -> Result<String> {
    let missing = || Error::new(Code::MissingRef, format!("{} has no commit {commit}", repo.root().display()));
    repo.resolve(commit).await?.ok_or_else(missing)
}

/// A commit, and the files to check for it: its own, with the `.rove` folder of its base.
pub struct CheckedFiles {
    commit: String,
    tree: String,
}

impl CheckedFiles {
    pub async fn of(repo: &Repo, commit: &str, base: &str) -> Result<Self> {
        let (commit, base) = tokio::try_join!(require_commit(repo, commit), require_commit(repo, base))?;
        let list = |commit| repo.read("ls-tree").args(["--full-tree", "-z", commit]).bytes();
        let (own, of_base) = tokio::try_join!(list(&commit), list(&base))?;
        // Some file systems take `.ROVE` for the same folder.
        let is_scripts = |entry: &&[u8]| {
            let name = entry.splitn(2, |byte| *byte == b'\t').last();
            name.is_some_and(|name| name.eq_ignore_ascii_case(SCRIPT_FOLDER.as_bytes()))
        };
        if nul_separated(&own).filter(is_scripts).eq(nul_separated(&of_base).filter(is_scripts)) {
            return Ok(Self { tree: commit.clone(), commit });
        }
        let entries =
            nul_separated(&own).filter(|it| !is_scripts(it)).chain(nul_separated(&of_base).filter(is_scripts));
        let tree = repo.write("mktree").args(["-z", "--missing"]).input(entries.map(OsStr::from_bytes)).text().await?;
        Ok(Self { commit, tree })
    }
}

/// Whether `path` is the lasting worktree of any Rove home's checks.
pub(super) fn is_check_worktree(path: &Path) -> bool {
    path.ends_with(WORKTREE) && path.ancestors().nth(2).is_some_and(|folder| folder.ends_with(PARENT))
}

/// The place where a repository's checks run. One caller has it at a time.
pub struct CheckPlace {
    repo: Repo,
    /// Stands where a task's id would. It never changes, so the next check finds whatever a crash left under it.
    pub id: TaskId,
    parent: PathBuf,
    _lock: tokio::sync::OwnedMutexGuard<()>,
}

impl CheckPlace {
    pub async fn take(repo: &Repo) -> Result<Self> {
        let _lock = repo.lock(Lock::Check).await;
        let make = |folder: &Path| disk::create_private(folder).and_then(|()| folder.canonicalize());
        let parent = disk::run(&repo.git().state(PARENT), make).await.describe("make the folder for checks")?;
        let digest = Sha256::digest([&parent, repo.common_dir()].map(|path| path.as_os_str().as_bytes()).join(&0));
        let id = format!("0{:.25}", hex::encode_upper(digest)).into();
        Ok(Self { repo: repo.clone(), id, parent, _lock })
    }

    pub fn sandbox_dir(&self) -> SandboxDir {
        SandboxDir::new(&self.parent, &self.id)
    }

    /// Makes a fresh sandbox with these files. `hidden` are the user's folders that it must not see.
    pub async fn fill_sandbox(&self, files: &CheckedFiles, hidden: Vec<PathBuf>) -> Result<()> {
        let (sandbox_dir, CheckedFiles { commit, tree }) = (self.sandbox_dir(), files);
        sandboxed::forget(&sandbox_dir).await?;
        let (base_ref, base_commit) = (commit.clone(), commit.clone());
        let checkout =
            Checkout { branch: WORKTREE.into(), base_ref, base_commit, ..Checkout::of_folder(sandbox_dir.work()) };
        sandboxed::fill_with(&self.repo, &checkout, &sandbox_dir, hidden, commit, tree).await
    }

    /// Makes the lasting worktree hold exactly these files, and the ignored ones that it had. Returns its top.
    pub async fn fill_worktree(&self, files: &CheckedFiles) -> Result<PathBuf> {
        let top = self.parent.join(self.id.as_str()).join(WORKTREE);
        if let Some(entry) = WorktreeEntry::find(&self.repo, &top).await? {
            match self.reset(&top, &entry.dir, files).await {
                Ok(()) => return Ok(top),
                Err(cause) => tracing::warn!(path = %top.display(), "registering the worktree anew: {cause}"),
            }
            entry.delete(&self.repo).await?;
        }
        let entry = self.register(&top, &files.commit).await?;
        self.reset(&top, &entry.dir, files).await.map(|()| top)
    }

    /// Git registers only an empty folder, so the files wait beside it meanwhile.
    async fn register(&self, top: &Path, commit: &str) -> Result<WorktreeEntry> {
        let repo = &self.repo;
        let set_aside = |top: &Path| {
            let aside = disk::beside(top, "aside");
            disk::delete(&aside)?;
            make_folder(top)?;
            disk::make_writable(top);
            fs::rename(top, aside)
        };
        disk::run(top, set_aside).await.describe(format!("move {}", top.display()))?;
        entry::delete_unfinished(repo, top).await?;
        let guard = repo.lock(Lock::Worktrees).await;
        let add = repo.git().without_hooks().write(repo.root(), "worktree");
        add.args(["add", "--quiet", "--detach", "--no-checkout", "--"]).arg(top).arg(commit).run().await?;
        drop(guard);
        let put_back = |top: &Path| disk::delete(top).and_then(|()| fs::rename(disk::beside(top, "aside"), top));
        disk::run(top, put_back).await.describe(format!("restore {}", top.display()))?;
        WorktreeEntry::find(repo, top)
            .await?
            .ok_or_else(|| Error::internal("git did not register the check's worktree"))
    }

    async fn reset(&self, top: &Path, entry: &Path, files: &CheckedFiles) -> Result<()> {
        let (git, index, own_entry) = (self.repo.git().without_hooks(), entry.join(OWN_INDEX), entry.to_owned());
        let cannot = format!("reset {}", top.display());
        disk::run(top, move |top| relink(top, &own_entry)).await.describe(&cannot)?;
        let exact = |command: Command| {
            EXACT.into_iter().fold(command, Command::config).work_tree(entry, top).env("GIT_INDEX_FILE", &index)
        };
        let tracked = exact(git.read(top, "ls-files")).args(["--stage", "-z"]).bytes().await?;
        disk::run(top, move |top| undo_unseen_changes(top, &tracked)).await.describe(&cannot)?;
        exact(git.write(top, "read-tree")).args(["--reset", "-u", &files.tree]).run().await?;
        exact(git.write(top, "update-ref")).args(["--no-deref", "HEAD", &files.commit]).run().await?;
        // Given twice, `--force` also removes the repositories that a check has made.
        exact(git.write(top, "clean")).args(["--force", "--force", "-d", "--quiet"]).run().await?;
        tokio::fs::copy(&index, entry.join("index")).await.map(drop).describe(&cannot)
    }
}

/// Deletes whatever is at `path`, without following a link. Blocks.
fn delete_any(path: &Path) -> io::Result<()> {
    match path.symlink_metadata().if_found()? {
        Some(found) if found.is_dir() => disk::delete(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// Gives the owner these permissions, if `path` is what `is_wanted` looks for. Returns whether it is. Blocks.
fn grant(path: &Path, is_wanted: fn(&fs::Metadata) -> bool, permissions: u32) -> io::Result<bool> {
    let Some(found) = path.symlink_metadata().if_found()?.filter(is_wanted) else { return Ok(false) };
    if found.mode() & permissions != permissions {
        fs::set_permissions(path, fs::Permissions::from_mode(found.mode() | permissions))?;
    }
    Ok(true)
}

/// Blocks.
fn make_folder(path: &Path) -> io::Result<()> {
    if grant(path, fs::Metadata::is_dir, 0o700)? {
        Ok(())
    } else {
        delete_any(path).and_then(|()| fs::create_dir_all(path))
    }
}

/// Joins the folder to its entry again, and clears the entry of what git was doing there. Blocks.
fn relink(top: &Path, entry: &Path) -> io::Result<()> {
    make_folder(top)?;
    delete_any(&top.join(".git"))?;
    fs::write(top.join(".git"), [b"gitdir: ", entry.as_os_str().as_bytes(), b"\n"].concat())?;
    let is_stale = |child: &&fs::DirEntry| !KEPT_IN_ENTRY.iter().any(|kept| child.file_name() == *kept);
    disk::children(entry)?.iter().filter(is_stale).try_for_each(|child| delete_any(&child.path()))
}

/// Undoes what git would not notice among the files of `ls-files --stage`: lost permissions, a repository in a tracked
/// folder, and a submodule at the commit of an earlier check. Blocks.
fn undo_unseen_changes(top: &Path, listing: &[u8]) -> io::Result<()> {
    let parse = |record: &[u8]| {
        let path = path_from(record.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default());
        (path, record.starts_with(b"160000"))
    };
    let tracked: Vec<_> = nul_separated(listing).map(parse).collect();
    let mut reached = HashSet::from([Path::new("")]);
    // A folder sorts after its parent, so one that lies behind a link is never reached.
    for folder in tracked.iter().flat_map(|(path, _)| path.ancestors().skip(1)).collect::<BTreeSet<_>>() {
        let place = top.join(folder);
        if folder.parent().is_some_and(|it| reached.contains(it)) && grant(&place, fs::Metadata::is_dir, 0o700)? {
            delete_any(&place.join(".git"))?;
            reached.insert(folder);
        }
    }
    for (path, is_submodule) in tracked.iter().filter(|(path, _)| path.parent().is_some_and(|it| reached.contains(it)))
    {
        match is_submodule {
            true => delete_any(&top.join(path)).and_then(|()| fs::create_dir(top.join(path)))?,
            false => drop(grant(&top.join(path), fs::Metadata::is_file, 0o600)?),
        }
    }
    Ok(())
}
