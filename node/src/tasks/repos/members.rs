//! Team members' repositories. They are kept apart from the machine's checkouts, whose commits members may not read.

use crate::tasks::prelude::*;

const FOLDER: &str = "team-repos";

pub(crate) async fn open(core: &Core, git: &Git, wanted: &pb::MembersRepo) -> Result<Repo> {
    let root = core.home.state(FOLDER).join(wanted.member.to_string()).join(wanted.repo.to_string());
    let _lock = core.locks.clones.lock(&root).await;
    tokio::fs::create_dir_all(&root).await.describe(format_args!("make {}", root.display()))?;
    rove_git::repo::init(git, &root, &wanted.author_name, &wanted.author_email).await?;
    Repo::open(git, &root).await
}

/// Judges by the shape of the path, since git resolves the links in it.
pub(crate) fn is_members(repo: &Path) -> bool {
    repo.ancestors().nth(2).is_some_and(|folder| folder.ends_with(FOLDER))
}
