//! Saves work so that it outlasts its worktree: under a ref if git may store it, and otherwise in a private folder.
//!
//! The refs and folders are their own record. Only `salvage-drop` removes one.

mod folders;
pub mod kept;
mod places;
pub mod restore;

use jiff::Timestamp;

use self::places::PlaceKind;
use super::inventory::Contents;
use super::inventory::commits::LASTING_REFS;
use super::naming;
use super::snapshot::{Index, SALVAGE_SUBJECT, Snapshot, commit_tree};
use crate::worktree::prelude::*;

pub(super) use self::folders::Moved;

const REFS: &str = "refs/rove/salvage/";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// Leaves room in a file name for the time and the place.
const MAX_BRANCH_BYTES: usize = 150;
const REWOUND: &str = "Replaced by a rewind of ";
/// Begins the line of a commit message that names the files taken out of a rewind's salvage.
pub(super) const WITHDRAWN: &str = "Ignored since, and moved to a salvaged folder: ";

/// Gives a common name to the refs and folders that one operation saves.
pub(super) struct Salvage {
    branch: String,
    name: String,
}

impl Salvage {
    pub(super) fn new(branch: &str) -> Self {
        let short = branch[..branch.floor_char_boundary(MAX_BRANCH_BYTES)].trim_end_matches('/');
        Self { branch: branch.to_owned(), name: format!("{short}-{}", Timestamp::now().strftime(TIME_FORMAT)) }
    }

    /// Puts `commit` under a new ref, and returns the ref's name once both are safely on disk.
    pub(super) async fn keep(&self, repo: &Repo, commit: &str) -> Result<String> {
        let new = new_objects(repo, commit).await?;
        let name = self.new_ref(repo, commit).await?;
        let (own, ref_name) = (repo.clone(), name.clone());
        let settled = disk::run(repo.common_dir(), move |git_dir| {
            sync(git_dir, &new, &ref_name)?;
            places::note(own.git(), PlaceKind::Repo, own.root())
        });
        settled.await.describe(format!("write {name} to disk")).map(|()| name)
    }

    async fn new_ref(&self, repo: &Repo, commit: &str) -> Result<String> {
        let mut name = String::new();
        for candidate in naming::numbered(&format!("{REFS}{}", self.name), "-") {
            name = candidate;
            if repo.tip(&name).await?.is_none() {
                break;
            }
        }
        // The empty old value makes git refuse to replace a ref.
        repo.write("update-ref").config("core.fsync=reference").args(["--", &name, commit, ""]).run().await?;
        Ok(name)
    }

    /// Stores the uncommitted files of `contents`, and `commits`, under one ref of `repo`.
    pub(super) async fn store(&self, repo: &Repo, contents: &Contents, commits: &[String]) -> Result<String> {
        let commit = commit_files(contents, commits).await?;
        let place = naming::slug(&naming::words(&contents.place.to_string_lossy()));
        let name = if place.is_empty() { self.name.clone() } else { format!("{}-{place}", self.name) };
        let named = Self { branch: self.branch.clone(), name };
        if contents.repo.common_dir() != repo.common_dir() {
            fetch(repo, &contents.repo, &named.new_ref(&contents.repo, &commit).await?).await?;
        }
        named.keep(repo, &commit).await
    }
}

async fn new_objects(repo: &Repo, commit: &str) -> Result<Vec<String>> {
    let list = repo.read("rev-list").args(["--objects", "--no-object-names", "--missing=allow-any", commit, "--not"]);
    list.args(LASTING_REFS).arg("--").lines().await
}

/// Moves the ref `name` from `old` to `new`, once `new` is safely on disk.
pub(super) async fn replace(repo: &Repo, name: &str, old: &str, new: &str) -> Result<()> {
    let objects = new_objects(repo, new).await?;
    let ref_name = name.to_owned();
    let synced = disk::run(repo.common_dir(), move |git_dir| sync(git_dir, &objects, &ref_name));
    synced.await.describe(format!("write {name} to disk"))?;
    repo.write("update-ref").config("core.fsync=reference").args(["--", name, new, old]).run().await
}

/// What a rewind replaced, under the ref `name`.
pub(super) struct SavedRewind {
    pub name: String,
    pub commit: String,
    pub staged: Option<String>,
}

pub(super) fn rewind_message(worktree: &Repo, owner: &TaskId) -> String {
    format!("{SALVAGE_SUBJECT}{}\n\n{REWOUND}{owner}", worktree.root().display())
}

pub(super) async fn of_rewinds(repo: &Repo, owner: &TaskId) -> Result<Vec<SavedRewind>> {
    let list = repo.read("for-each-ref").args(["--format=%(refname) %(objectname) %(parent)%00%(body)", "--", REFS]);
    let ending = format!("\0{REWOUND}{owner}");
    let parse = |line: &String| {
        let mut words = line.strip_suffix(&ending)?.split(' ').map(str::to_owned);
        Some(SavedRewind { name: words.next()?, commit: words.next()?, staged: words.nth(1) })
    };
    Ok(list.lines().await?.iter().filter_map(parse).collect())
}

/// A commit of the uncommitted files, with `also` among its parents.
pub(super) async fn commit_files(contents: &Contents, also: &[String]) -> Result<String> {
    let snapshot = Snapshot::take(Index::of(&contents.repo).await?.durable(), contents.to_store.clone()).await?;
    snapshot.commit(&contents.repo, also).await
}

/// One commit that leads to all of `tips`, if there are any.
pub(super) async fn join(repo: &Repo, tips: &[String]) -> Result<Option<String>> {
    let [newest, _, ..] = tips else { return Ok(tips.first().cloned()) };
    let message = format!("{SALVAGE_SUBJECT}commits that no branch has");
    commit_tree(repo, &format!("{newest}^{{tree}}"), tips, &message).await.map(Some)
}

/// A place for salvaged folders that is on the repository's own disk.
pub(super) fn folder_in(repo: &Repo) -> PathBuf {
    repo.common_dir().join("rove-salvage")
}

/// A place for salvaged folders that is on a worktree's own disk.
pub(super) fn folder_beside(worktree: &Path) -> PathBuf {
    disk::beside(worktree, "salvage")
}

/// Git syncs every pack, but no folder and no loose object that it already had, such as a checkpoint's.
fn sync(git_dir: &Path, objects: &[String], ref_name: &str) -> io::Result<()> {
    let loose = objects.iter().filter_map(|id| id.split_at_checked(2));
    let files = loose.map(|(folder, name)| Path::new("objects").join(folder).join(name)).chain([ref_name.into()]);
    let paths: BTreeSet<_> =
        files.flat_map(|file| file.ancestors().map(|it| git_dir.join(it)).collect::<Vec<_>>()).collect();
    paths.iter().rev().try_for_each(|path| disk::sync(path))
}

/// Copies the objects of `name` out of a nested repository, or fails if some would stay behind.
async fn fetch(repo: &Repo, nested: &Repo, name: &str) -> Result<()> {
    for (marker, trouble) in [("shallow", "is shallow"), ("lfs/objects", "keeps files in LFS")] {
        if !disk::check(&nested.common_dir().join(marker), disk::is_vacant).await {
            return Err(Error::new(Code::Unsupported, format!("{} {trouble}", nested.root().display())));
        }
    }
    let only_objects = ["--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-maintenance"];
    let fetch = repo.write("fetch").config("protocol.file.allow=always").arg("--quiet").args(only_objects);
    fetch.arg("--").arg(nested.root()).arg(name).run().await
}
