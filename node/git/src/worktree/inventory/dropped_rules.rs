//! Finds the ignore rules that a task has removed. An agent that overwrites `.gitignore` must not make a `.env` public.

use std::os::unix::ffi::OsStringExt;

use super::disposable::patterns;
use crate::worktree::prelude::*;
use crate::worktree::snapshot::Index;

const MAX_RULES_BYTES: usize = 1 << 20;

/// The untracked paths that a `.gitignore` in HEAD or `base` ignores, if that file has lost a rule since. Each comes
/// with the time at which the `.gitignore` last changed, if it still exists.
pub(super) async fn matches(index: &Index, base: Option<&str>) -> Result<HashMap<PathBuf, Option<SystemTime>>> {
    let head = index.repo().tip("HEAD").await?;
    let commits: BTreeSet<String> = head.into_iter().chain(base.map(str::to_owned)).collect();
    let mut matched = HashMap::new();
    for commit in commits {
        for (options, changed_at) in excludes(index, &commit).await? {
            let list = index.command("ls-files").args(["-z", "--others", "--ignored", "--directory"]).args(options);
            matched.extend(list.paths().await?.into_iter().map(|path| (path, changed_at)));
        }
    }
    Ok(matched)
}

/// For each `.gitignore` that has lost a rule: its old rules as options, and when it last changed.
async fn excludes(index: &Index, commit: &str) -> Result<Vec<(Vec<OsString>, Option<SystemTime>)>> {
    let compare = index.command("diff-index").env("GIT_LITERAL_PATHSPECS", "0");
    let compare = compare.args(["-z", "--name-only", "--diff-filter=MD", commit, "--", ":(glob)**/.gitignore"]);
    // A submodule may lack the commit that it was pinned to.
    let files = compare.paths().await.unwrap_or_default();
    let mut options = Vec::new();
    for file in files {
        let mut name = OsString::from(format!("{commit}:"));
        name.push(&file);
        let before = index.repo().read("cat-file").arg("blob").arg(name).bytes().await?;
        let place = index.repo().root().join(&file);
        let now = disk::run(&place, |file| rove_os::sandbox::read(file, MAX_RULES_BYTES)).await.unwrap_or_default();
        let (before, now) = (patterns(&before), patterns(&now));
        if before.iter().any(|rule| !now.contains(rule)) {
            let folder = file.parent().unwrap_or(Path::new("")).as_os_str();
            let rules = before.iter().flat_map(|rule| [OsString::from("--exclude"), from_top(folder, rule)]).collect();
            options.push((rules, disk::run(&place, |file| Ok(disk::changed_at(file))).await.unwrap_or_default()));
        }
    }
    Ok(options)
}

/// Rewrites a rule of the `.gitignore` in `folder` as the top-level file would have to write it.
fn from_top(folder: &OsStr, rule: &[u8]) -> OsString {
    if folder.is_empty() {
        return OsString::from_vec(rule.to_vec());
    }
    let (mut moved, rule) = match rule.strip_prefix(b"!") {
        Some(rest) => (b"!/".to_vec(), rest),
        None => (b"/".to_vec(), rule),
    };
    for byte in folder.as_bytes() {
        if b"*?[\\".contains(byte) {
            moved.push(b'\\');
        }
        moved.push(*byte);
    }
    let is_anchored = rule.strip_suffix(b"/").unwrap_or(rule).contains(&b'/');
    let joint = if is_anchored { "/" } else { "/**/" };
    moved.extend_from_slice(joint.as_bytes());
    moved.extend_from_slice(rule.strip_prefix(b"/").unwrap_or(rule));
    OsString::from_vec(moved)
}
