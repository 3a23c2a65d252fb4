//! Where a repository's worktrees go.

use rove_runtime::prelude::*;

/// The folder that a repository's worktrees go under.
pub(crate) fn root(home: &Home, settings: &Settings, repo: &Path, user_home: &Path) -> Result<PathBuf> {
    let Some(base) = settings.get(settings::WORKTREE_BASE_PATH)?.filter(|base| base != Path::new("")) else {
        return Ok(home.state("worktrees"));
    };
    let expand = |prefix, folder: &Path| base.strip_prefix(prefix).ok().map(|rest| folder.join(rest));
    Ok(expand("$project_dir", repo).or_else(|| expand("~", user_home)).unwrap_or(base))
}
