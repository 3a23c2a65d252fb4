//! Clones a repository into `~/.rove/repos/HOST/OWNER/NAME`.

use std::fmt::Display;
use std::path::Component;

use rove_git::repo;
use rove_proto::pb::{Cause, RepoIdentity};

use super::project;
use crate::tasks::prelude::*;

pub(crate) async fn clone(
    core: &Core,
    git: &Git,
    identity: &RepoIdentity,
    progress: impl FnMut(&str) + Send,
) -> Result<Repo> {
    let failed = |why: &dyn Display| Error::new(Code::CloneFailed, format!("cannot clone {}: {why}", identity.url()));
    let with_hint = |error: Error, is_disk_full| {
        if is_disk_full { error.hint("Free some space on the disk, and run the same command again.") } else { error }
    };
    let io_failed = |cause: io::Error| with_hint(failed(&cause), cause.kind() == io::ErrorKind::StorageFull);
    let git_failed = |cause: Error| with_hint(failed(&cause), cause.cause() == Cause::DiskFull);
    let place = Path::new(identity.origin().trim_start_matches('/'));
    if !place.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(failed(&"its path has `..` in it"));
    }
    let folder = core.home.state("repos").join(place);
    let _lock = core.locks.clones.lock(&folder).await;
    if !tokio::fs::try_exists(&folder).await.unwrap_or(false) {
        // The clone is made under another name and then moved, so that a partial clone is never used.
        let draft = core.home.state("repos").join(format!(".{}", place.to_string_lossy().replace('/', "-")));
        let _ = tokio::fs::remove_dir_all(&draft).await;
        tokio::fs::create_dir_all(core.home.state("repos")).await.map_err(io_failed)?;
        repo::clone(git, identity.url(), &draft, progress).await.map_err(git_failed)?;
        tokio::fs::create_dir_all(folder.parent().unwrap_or(&folder)).await.map_err(io_failed)?;
        tokio::fs::rename(&draft, &folder).await.map_err(io_failed)?;
    }
    let repo = Repo::open(git, &folder).await.map_err(git_failed)?;
    project::save(core, &repo).await.map(|_| repo)
}
