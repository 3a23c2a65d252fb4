//! Finds, measures and deletes the salvage on this machine.

use futures_util::stream;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::folders::{SALVAGE, SalvageLabel};
use super::places::PlaceKind;
use super::{REFS, TIME_FORMAT, folder_in, places};
use crate::worktree::prelude::*;
use crate::worktree::{trash, usage};

const PARALLELISM: usize = 8;
/// The folder for prompts that no engine received.
const UNDELIVERED: &str = "undelivered";

pub struct SalvageItem {
    pub form: SalvageForm,
    /// The full name of a ref, or a path.
    pub name: String,
    pub repo: Option<PathBuf>,
    pub branch: Option<String>,
    /// In milliseconds since the epoch.
    pub at: i64,
}

pub enum SalvageForm {
    Ref { repo: Repo, commit: String },
    Folder(PathBuf),
    File(PathBuf),
}

#[derive(Default)]
pub struct SalvageListing {
    pub kept: Vec<SalvageItem>,
    /// The repositories and folders that could not be looked through.
    pub unreadable: Vec<String>,
}

/// Looks in `repos`, beside the worktrees under `worktree_roots`, and wherever this node remembers putting any.
pub async fn find(
    git: &Git,
    mut repos: BTreeSet<PathBuf>,
    worktree_roots: BTreeSet<PathBuf>,
) -> Result<SalvageListing> {
    let (own, usual) = (git.clone(), git.state(SALVAGE));
    let noted = disk::run(&usual, move |usual| {
        let mut folders = places::all(&own, PlaceKind::Folder)?;
        folders.extend([usual.to_owned(), own.state(UNDELIVERED)]);
        folders.extend(worktree_roots.iter().flat_map(|root| beside_worktrees(root)));
        Ok((places::all(&own, PlaceKind::Repo)?, folders))
    });
    let (noted_repos, folders) = noted.await.describe("find the salvage")?;
    repos.extend(noted_repos);
    let mut folders: BTreeMap<_, _> = folders.into_iter().map(|folder| (folder, None)).collect();

    let (mut found, mut seen) = (SalvageListing::default(), BTreeSet::new());
    let read = |root: PathBuf| async move {
        let read = async {
            let repo = Repo::open(git, &root).await?;
            refs(&repo).await.map(|refs| (repo, refs))
        };
        read.await.map_err(|_| root.display().to_string())
    };
    let reads: Vec<_> = repos.into_iter().map(read).collect();
    for outcome in stream::iter(reads).buffered(PARALLELISM).collect::<Vec<_>>().await {
        match outcome {
            Ok((repo, refs)) if seen.insert(repo.common_dir().to_owned()) => {
                folders.insert(folder_in(&repo), Some(repo.root().to_owned()));
                found.kept.extend(refs);
            }
            Ok(_) => {}
            Err(root) => found.unreadable.push(root),
        }
    }
    for (folder, repo) in folders {
        match disk::run(&folder, move |folder| entries(folder, repo.as_deref())).await {
            Ok(entries) => found.kept.extend(entries),
            Err(_) => found.unreadable.push(folder.display().to_string()),
        }
    }
    Ok(found)
}

/// The folders that [`super::folder_beside`] names, under a root that has a folder of worktrees for each repository.
fn beside_worktrees(root: &Path) -> Vec<PathBuf> {
    let inside = |folder: &Path| Vec::from_iter(disk::children(folder).unwrap_or_default().iter().map(|it| it.path()));
    let is_salvage = |folder: &PathBuf| disk::is_hidden(folder) && folder.extension().is_some_and(|it| it == SALVAGE);
    inside(root).iter().flat_map(|of_repo| inside(of_repo)).filter(is_salvage).collect()
}

async fn refs(repo: &Repo) -> Result<Vec<SalvageItem>> {
    let format = "--format=%(refname) %(objectname) %(creatordate:unix)";
    let parse = |line: &String| {
        let [name, commit, seconds] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (branch, at) = branch_and_time(name.strip_prefix(REFS)?).unzip();
        Some(SalvageItem {
            form: SalvageForm::Ref { repo: repo.clone(), commit: commit.to_owned() },
            name: name.to_owned(),
            repo: Some(repo.root().to_owned()),
            branch,
            at: at.unwrap_or(seconds.parse::<i64>().unwrap_or_default().saturating_mul(1_000)),
        })
    };
    Ok(repo.read("for-each-ref").args([format, "--", REFS]).lines().await?.iter().filter_map(parse).collect())
}

fn entries(folder: &Path, repo: Option<&Path>) -> io::Result<Vec<SalvageItem>> {
    let mut kept = Vec::new();
    for entry in disk::children(folder)?.iter().filter(|entry| !disk::is_hidden(&entry.path())) {
        // The entry may just have been deleted.
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        let text = fs::read(SalvageLabel::file_of(&path)).unwrap_or_default();
        let label = serde_json::from_slice::<SalvageLabel>(&text).ok();
        let (labelled_repo, labelled_branch) = label.map(|label| (label.repo, label.branch)).unzip();
        let (branch, at) = branch_and_time(&entry.file_name().to_string_lossy()).unzip();
        kept.push(SalvageItem {
            name: path.display().to_string(),
            form: if metadata.is_dir() { SalvageForm::Folder(path) } else { SalvageForm::File(path) },
            repo: labelled_repo.or(repo.map(Path::to_owned)),
            branch: labelled_branch.or(branch),
            at: at.unwrap_or(metadata.mtime().saturating_mul(1_000)),
        });
    }
    Ok(kept)
}

/// Reads a name of the form `BRANCH-TIME`, which more words may follow.
fn branch_and_time(name: &str) -> Option<(String, i64)> {
    name.rmatch_indices('-').find_map(|(dash, _)| {
        let time = DateTime::strptime(TIME_FORMAT, name[dash + 1..].split('-').next()?).ok()?;
        Some((name[..dash].to_owned(), TimeZone::UTC.to_timestamp(time).ok()?.as_millisecond()))
    })
}

impl SalvageItem {
    /// The disk space that the item takes. For a ref, only objects that no branch or tag has are counted.
    pub async fn bytes(&self) -> Option<u64> {
        match &self.form {
            SalvageForm::Ref { repo, commit } => {
                let walk = repo.read("rev-list").args(["--objects", "--disk-usage", "--missing=allow-any", commit]);
                walk.args(["--not", "--branches", "--tags", "--remotes", "--"]).text().await.ok()?.parse().ok()
            }
            SalvageForm::Folder(folder) => disk::run(folder, usage::bytes_in).await.ok(),
            SalvageForm::File(file) => tokio::fs::symlink_metadata(file).await.ok().map(|metadata| metadata.len()),
        }
    }

    /// Deletes the item. Returns the mounts that are left of a folder.
    pub async fn destroy(&self, git: &Git) -> Result<Option<rove_proto::pb::Residue>> {
        let (path, residue) = match &self.form {
            SalvageForm::Ref { repo, commit } => {
                return repo.write("update-ref").args(["-d", "--", &self.name, commit]).run().await.map(|()| None);
            }
            SalvageForm::Folder(folder) => (folder, trash::discard(git, folder).await?),
            SalvageForm::File(file) => {
                tokio::fs::remove_file(file).await.describe(format!("delete {}", self.name))?;
                (file, None)
            }
        };
        // Not every item has a label.
        let _ = tokio::fs::remove_file(SalvageLabel::file_of(path)).await;
        Ok(residue)
    }
}
