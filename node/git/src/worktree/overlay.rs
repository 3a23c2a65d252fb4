//! Writes the difference between two trees onto a checkout, including files that a sparse checkout leaves out.

use super::difference::{Difference, NOTHING, SUBMODULE, differences, index_entry};
use super::snapshot::Index;
use crate::worktree::prelude::*;

/// One file's change. Each side is a mode and an object, or `None` for no file or a submodule.
pub(super) struct Edit {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub(super) async fn edits(repo: &Repo, from: &str, to: &str) -> Result<Vec<Edit>> {
    let file = |side: String| Some(side).filter(|side| !side.starts_with(NOTHING) && !side.starts_with(SUBMODULE));
    let edit = |Difference { path, before, after }| Edit { path, before: file(before), after: file(after) };
    let edits = differences(repo, from, to).await?.into_iter().map(edit);
    Ok(edits.filter(|edit| edit.before.is_some() || edit.after.is_some()).collect())
}

/// Changes the files but not the index. Anything in their way is overwritten.
pub(super) async fn apply(worktree: &Repo, edits: &[Edit]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let entries = |side: fn(&Edit) -> &Option<String>| -> Vec<OsString> {
        edits.iter().filter_map(|edit| Some(index_entry(side(edit).as_ref()?, &edit.path))).collect()
    };
    let (before, mut after) = tokio::try_join!(
        Index::holding(worktree, entries(|edit| &edit.before)),
        Index::holding(worktree, entries(|edit| &edit.after)),
    )?;
    let tree = after.write_tree().await?;
    let read_tree = not_sparse(before.writing_command("read-tree"));
    read_tree.args(["--reset", "-u", "--no-recurse-submodules", &tree]).run().await
}

/// Makes a command ignore the patterns of a sparse checkout.
pub(super) fn not_sparse(command: Command) -> Command {
    command.config("core.sparseCheckout=false").config("index.sparse=false")
}

/// Makes a sparse checkout notice the files that the `unstaged` edits changed or deleted.
pub(super) async fn reveal(worktree: &Repo, unstaged: &[Edit]) -> Result<()> {
    let indexed: Vec<_> = unstaged.iter().filter(|edit| edit.before.is_some()).map(|edit| &edit.path).collect();
    if indexed.is_empty() || !disk::check(&worktree.git_dir().join("info/sparse-checkout"), Path::exists).await {
        return Ok(());
    }
    worktree.write("update-index").args(["--no-skip-worktree", "-z", "--stdin"]).input(indexed).run().await
}
