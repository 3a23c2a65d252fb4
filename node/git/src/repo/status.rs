//! Lists the differences between a checkout and its HEAD.

use rove_runtime::prelude::*;

use super::{Command, nul_separated, path_from};

pub struct StatusEntry {
    /// The status letters for the index and for the file.
    state: [u8; 2],
    /// Relative to the checkout.
    pub path: PathBuf,
}

impl StatusEntry {
    pub(crate) fn is_ignored(&self) -> bool {
        self.state == *b"!!"
    }

    pub(crate) fn is_untracked(&self) -> bool {
        self.state == *b"??"
    }

    pub(crate) fn is_staged(&self) -> bool {
        !b" ?!".contains(&self.state[0])
    }

    pub(crate) fn has_left_index(&self) -> bool {
        self.state == *b"D "
    }

    pub(crate) fn is_deletion(&self) -> bool {
        matches!(&self.state, b"D " | [_, b'D'])
    }
}

/// Runs `command`, a `git status`, and lists every untracked file whatever the user's settings hide.
pub async fn status(command: Command) -> Result<Vec<StatusEntry>> {
    let output = command.args(["--porcelain=v1", "-z", "--untracked-files=all", "--no-renames"]).bytes().await?;
    let parse = |record: &[u8]| match record {
        [index, file, b' ', path @ ..] => Some(StatusEntry { state: [*index, *file], path: path_from(path) }),
        _ => None,
    };
    Ok(nul_separated(&output).filter_map(parse).collect())
}
