//! Lists how two trees differ, file by file.

use crate::worktree::prelude::*;

pub(super) const NOTHING: &str = "000000 ";
pub(super) const SUBMODULE: &str = "160000 ";

/// Each side is a mode and an object, which are zeros where a tree has nothing.
pub(super) struct Difference {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
}

impl Difference {
    pub(super) fn is_new(&self) -> bool {
        self.before.starts_with(NOTHING)
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.after.starts_with(NOTHING)
    }

    pub(super) fn submodule_commit(&self) -> Option<&str> {
        self.after.strip_prefix(SUBMODULE)
    }

    pub(super) fn index_entry(&self) -> OsString {
        index_entry(&self.after, &self.path)
    }
}

/// A line of `update-index --index-info`.
pub(super) fn index_entry(mode_and_object: &str, path: &Path) -> OsString {
    OsString::from_iter([mode_and_object.as_ref(), "\t".as_ref(), path.as_os_str()])
}

pub(super) async fn differences(repo: &Repo, from: &str, to: &str) -> Result<Vec<Difference>> {
    let options = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];
    let output = repo.read("diff-tree").args(options).args([from, to, "--"]).bytes().await?;
    let records: Vec<_> = nul_separated(&output).collect();
    let parse = |[summary, path]: &[&[u8]; 2]| {
        let fields: Vec<_> = str::from_utf8(summary).ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old, new, _] = fields[..] else { return None };
        let (before, after) = (format!("{old_mode} {old}"), format!("{new_mode} {new}"));
        Some(Difference { path: path_from(path), before, after })
    };
    Ok(records.as_chunks().0.iter().filter_map(parse).collect())
}
