//! Finds edits that `git status` does not show, and that a merge would silently overwrite.

use crate::repo::status;
use crate::worktree::filters::Filters;
use crate::worktree::lossy_files;
use crate::worktree::prelude::*;
use crate::worktree::snapshot::Index;

/// The edited files that a flag in the index or a clean filter makes look unchanged, sorted and relative to `checkout`.
///
/// With `among`, only those of these paths.
pub(crate) async fn hidden_edits(checkout: &Repo, among: Option<&[PathBuf]>) -> Result<Vec<PathBuf>> {
    let (mut index, filters) = tokio::try_join!(Index::of(checkout), Filters::of(checkout))?;
    if index.flagged.is_empty() && filters.is_empty() {
        return Ok(Vec::new());
    }
    let listed = status(index.command("status").arg("--ignore-submodules=dirty")).await?;
    let mut hidden = Vec::new();
    if !filters.is_empty() {
        hidden = lossy_files::hidden_edits(&mut index, &listed).await?;
    }
    for change in &listed {
        if !change.is_deletion() && index.flagged.contains(&change.path) {
            hidden.push(change.path.clone());
        }
    }
    if let Some(among) = among {
        let among: HashSet<&PathBuf> = among.iter().collect();
        hidden.retain(|path| among.contains(path));
    }
    hidden.sort();
    Ok(hidden)
}
