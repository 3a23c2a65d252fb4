//! `.rove/clone-dirs`: the folders of the main checkout that a new worktree gets.

use glob::{MatchOptions, Pattern};

use crate::worktree::Checkout;
use crate::worktree::prelude::*;

const FILE: &str = ".rove/clone-dirs";
const DEFAULT_LIST: &str = "node_modules\n.venv\ntarget\n.build";
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct CloneList {
    /// Relative to the checkout, with parents first. Git ignores them all.
    pub folders: BTreeSet<PathBuf>,
    /// A warning for each line of the file that does not do what it seems to.
    pub warnings: Vec<String>,
}

impl CloneList {
    /// The worktree's own list, or else the default list.
    pub(super) async fn read(git: &Git, checkout: &Checkout) -> Result<Self> {
        Self::of(git, checkout, Self::text(checkout).await?.unwrap_or_else(|| DEFAULT_LIST.to_owned())).await
    }

    pub async fn check(git: &Git, checkout: &Checkout) -> Result<Vec<String>> {
        match Self::text(checkout).await? {
            Some(text) => Ok(Self::of(git, checkout, text).await?.warnings),
            None => Ok(Vec::new()),
        }
    }

    pub async fn text(checkout: &Checkout) -> Result<Option<String>> {
        disk::read_user_file(&checkout.path.join(FILE), MAX_BYTES).await
    }

    async fn of(git: &Git, checkout: &Checkout, text: String) -> Result<Self> {
        let find = move |root: &Path| {
            let lines = (1..).zip(text.lines().map(without_comment)).filter(|(_, line)| !line.is_empty());
            Ok(lines.map(|(number, line)| (format!("{FILE}, line {number}: {line:?}"), find(root, line))).collect())
        };
        let found: io::Result<Vec<_>> = disk::run(&checkout.repo, find).await;
        let mut list = Self::default();
        for (line, folders) in found.map_err(Error::internal)? {
            if let Err(why) = &folders {
                list.warnings.push(format!("{line} {why}"));
            }
            for folder in folders.unwrap_or_default() {
                let ask = git.read(&checkout.path, "check-ignore").args(["--quiet", "--"]);
                if let Ok(Some(_)) = ask.arg(Path::new(".").join(&folder).join("")).optional_text().await {
                    list.folders.insert(folder);
                } else {
                    list.warnings.push(format!("{line} names {}, which git does not ignore", folder.display()));
                }
            }
        }
        Ok(list)
    }
}

/// A `#` begins a comment at the start of a line, or after a space.
fn without_comment(line: &str) -> &str {
    let begins_one = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    line[..line.match_indices('#').map(|(at, _)| at).find(begins_one).unwrap_or(line.len())].trim()
}

/// The folders below `root` that a line names, or why there are none. Blocks.
fn find(root: &Path, line: &str) -> Result<Vec<PathBuf>, &'static str> {
    let names: Vec<_> = line.split(['/', '\\']).filter(|name| !["", "."].contains(name)).collect();
    if line.starts_with('!') {
        return Err("is not understood, since a line cannot leave folders out");
    } else if names.is_empty() || names.contains(&"..") || names[0] == "~" {
        return Err("is not a folder inside the repository");
    }
    let mut found = vec![PathBuf::new()];
    for name in names {
        found = found.iter().flat_map(|folder| matching_folders(root, folder, name)).collect();
    }
    found.retain(|folder| !folder.as_os_str().is_empty());
    if found.is_empty() { Err("matches no folder of the main checkout") } else { Ok(found) }
}

/// The folders in `folder` that match `name`. Follows no link, and enters no other checkout.
fn matching_folders(root: &Path, folder: &Path, name: &str) -> Vec<PathBuf> {
    let is_ours = |folder: &PathBuf| {
        let path = root.join(folder);
        path.symlink_metadata().is_ok_and(|it| it.is_dir()) && !path.ends_with(".git") && !disk::is_checkout(&path)
    };
    let children = |folder: &Path| -> Vec<_> {
        let entries = disk::children(&root.join(folder)).unwrap_or_default().into_iter();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| folder.join(entry.file_name())).filter(is_ours).collect()
    };
    if name == "**" {
        let (mut all, mut pending) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = pending.pop() {
            pending.extend(children(&folder).into_iter().filter(|child| !child.ends_with("node_modules")));
            all.push(folder);
        }
        return all;
    }
    match Pattern::new(name).ok().filter(|_| name.contains(['*', '?', '[']) && !is_ours(&folder.join(name))) {
        Some(pattern) => {
            let fits = |name: &Path| pattern.matches_path_with(name, MatchOptions::new());
            children(folder).into_iter().filter(|child| child.strip_prefix(folder).is_ok_and(fits)).collect()
        }
        None => [folder.join(name)].into_iter().filter(is_ours).collect(),
    }
}
