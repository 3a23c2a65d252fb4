//! Copies of a turn's files that wait to become a checkpoint. They are kept on disk, so that they survive a restart.

use serde::de::IgnoredAny;

use super::checkpoint::{Capture, FrozenCopies, FrozenFiles};
use super::snapshot::{FROZEN, Index};
use super::{Checkout, trash};
use crate::worktree::prelude::*;

const FOLDER: &str = "pending-checkpoints";
/// This file is written last, so a folder without it is unfinished.
const NOTE: &str = "note.json";

/// A folder with the note, and a numbered subfolder for each repository.
pub struct PendingCheckpoint(PathBuf);

#[derive(Serialize, Deserialize)]
struct PendingRecord<Turn> {
    turn: Turn,
    captures: Vec<CaptureRecord>,
}

/// A [`Capture`] without its files. JSON takes a path that is not UTF-8 only as an `OsString`.
#[derive(Serialize, Deserialize)]
struct CaptureRecord {
    checkout: Checkout,
    head: Option<String>,
    began: SystemTime,
    bytes: u64,
    changed: Vec<OsString>,
    suspects: Vec<OsString>,
    repositories: Vec<OsString>,
    left_out: Vec<OsString>,
}

fn convert<From, To: std::convert::From<From>>(paths: Vec<From>) -> Vec<To> {
    paths.into_iter().map(To::from).collect()
}

impl PendingCheckpoint {
    /// `turn` is what [`Self::left_over`] gives back.
    pub async fn put(home: &Home, frozen: FrozenFiles, turn: impl Serialize + Send + 'static) -> Result<Self> {
        let all = home.state(FOLDER);
        let written = disk::run(&all, move |all| {
            disk::create_private(all)?;
            let folder = tempfile::Builder::new().prefix(&ids::fresh::<String>()).tempdir_in(all)?;
            let mut captures = Vec::new();
            for Capture { checkout, head, began, snapshot, repositories, left_out, .. } in frozen.0 {
                let FrozenCopies { index, bytes, changed, suspects } = snapshot;
                index.move_to(&folder.path().join(captures.len().to_string()))?;
                let [changed, suspects, repositories, left_out] =
                    [changed, suspects, repositories, left_out].map(convert);
                captures.push(CaptureRecord {
                    checkout,
                    head,
                    began,
                    bytes,
                    changed,
                    suspects,
                    repositories,
                    left_out,
                });
            }
            fs::write(folder.path().join(NOTE), serde_json::to_vec(&PendingRecord { turn, captures })?).map(|()| folder)
        });
        // The folder becomes permanent only here, so that it is deleted if the caller has stopped waiting.
        Ok(Self(written.await.describe("keep the copies of the changed files")?.keep()))
    }

    /// The checkpoints that the previous node did not store, oldest first. Incomplete ones are deleted.
    pub async fn left_over<Turn: DeserializeOwned + Send + 'static>(home: &Home) -> Vec<(Turn, Self)> {
        let all = home.state(FOLDER);
        let found = disk::run(&all, |all| {
            let mut folders: Vec<_> = disk::children(all)?.iter().map(fs::DirEntry::path).collect();
            folders.sort();
            let whole = folders.into_iter().filter_map(|folder| match read_if_whole(&folder) {
                Ok(turn) => Some((turn, Self(folder))),
                Err(cause) => {
                    tracing::warn!("the copies in {} make no checkpoint: {cause}", folder.display());
                    let _ = disk::delete(&folder);
                    None
                }
            });
            Ok(whole.collect())
        });
        let warn = |cause: &io::Error| tracing::warn!("cannot look for pending checkpoints: {cause}");
        found.await.inspect_err(warn).unwrap_or_default()
    }

    pub async fn open(&self, git: &Git) -> Result<FrozenFiles> {
        let note = disk::run(&self.0, read::<IgnoredAny>).await.describe("read the note of a pending checkpoint")?;
        let mut captures = Vec::new();
        for CaptureRecord { checkout, head, began, bytes, changed, suspects, repositories, left_out } in note.captures {
            let worktree = checkout.open_with(git).await?;
            let index = Index::frozen_in(&worktree, &self.0.join(captures.len().to_string())).await?;
            let [changed, suspects, repositories, left_out] = [changed, suspects, repositories, left_out].map(convert);
            let snapshot = FrozenCopies { index, bytes, changed, suspects };
            let is_first = captures.is_empty();
            captures.push(Capture { worktree, checkout, is_first, head, snapshot, began, repositories, left_out });
        }
        Ok(FrozenFiles(captures))
    }

    pub async fn discard(self, git: &Git) -> Result<()> {
        trash::discard(git, &self.0).await.map(drop)
    }
}

fn read<Turn: DeserializeOwned>(folder: &Path) -> io::Result<PendingRecord<Turn>> {
    Ok(serde_json::from_slice(&fs::read(folder.join(NOTE))?)?)
}

/// The copies are not synced, since a prompt waits for them. So a power cut may leave some of them short.
fn read_if_whole<Turn: DeserializeOwned>(folder: &Path) -> io::Result<Turn> {
    let PendingRecord { turn, captures } = read(folder)?;
    for (number, capture) in captures.iter().enumerate() {
        let copies = folder.join(number.to_string()).join(FROZEN);
        let size = |path: &PathBuf| copies.join(path).symlink_metadata().ok().filter(|it| it.is_file());
        let files = disk::files_within(&copies, Path::new(""), &[])?;
        if files.iter().filter_map(size).map(|file| file.len()).sum::<u64>() != capture.bytes {
            return Err(io::Error::other("they are incomplete"));
        }
    }
    Ok(turn)
}
