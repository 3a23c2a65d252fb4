//! Sorts ignored files into those that can be recreated and those that are somebody's work. Size plays no part.

use std::io::Read;

use super::Changes;
use super::copies::CopyRecord;
use crate::worktree::prelude::*;

/// The repository's own list, in the form of a `.gitignore`.
const SETTING: &str = ".rove/disposable";
const MAX_SETTING_BYTES: usize = 64 << 10;

/// A tool puts one of these files in a folder that it owns.
const MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", ".rustc_info.json"];
/// A `CACHEDIR.TAG` counts only if it begins with this.
const CACHE_SIGNATURE: [u8; 43] = *b"Signature: 8a477f597d28d172789f06886806bc55";
const TOOL_FOLDERS: [&str; 24] = [
    ".angular",
    ".dart_tool",
    ".eggs",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".nyc_output",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".zig-cache",
    "__pycache__",
    "bower_components",
    "dist-newstyle",
    "elm-stuff",
    "node_modules",
];
/// Folder names that people use too, each with the file beside it that shows that a tool made the folder.
const BUILD_FOLDERS: [(&str, &str); 11] = [
    (".build", "Package.swift"),
    ("Pods", "Podfile"),
    ("_build", "dune-project"),
    ("_build", "mix.exs"),
    ("build", "build.gradle"),
    ("build", "build.gradle.kts"),
    ("deps", "mix.exs"),
    ("target", "Cargo.toml"),
    ("target", "build.sbt"),
    ("target", "pom.xml"),
    ("vendor", "composer.json"),
];

pub(in crate::worktree) fn is_tool_made(folder: &Path) -> bool {
    let name = folder.file_name().and_then(OsStr::to_str).unwrap_or_default();
    TOOL_FOLDERS.contains(&name)
        || name.ends_with(".egg-info")
        || BUILD_FOLDERS.iter().any(|(built, by)| *built == name && folder.with_file_name(by).is_file())
        || MARKERS.iter().any(|marker| folder.join(marker).symlink_metadata().is_ok())
        || has_cache_tag(folder)
}

fn has_cache_tag(folder: &Path) -> bool {
    let mut start = [0; CACHE_SIGNATURE.len()];
    let read = rove_os::sandbox::open(&folder.join("CACHEDIR.TAG")).and_then(|mut tag| tag.read_exact(&mut start));
    read.is_ok() && start == CACHE_SIGNATURE
}

/// The rules in a file of the form of a `.gitignore`.
pub(super) fn patterns(text: &[u8]) -> Vec<&[u8]> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|byte| *byte == b'\n');
    lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty() && !line.starts_with(b"#")).collect()
}

/// The untracked files of `worktree` that the setting in `main`, the user's own checkout, names.
pub(super) async fn named_by_setting(main: &Path, worktree: &Repo, base: &str) -> Result<HashSet<PathBuf>> {
    let text = disk::read_user_file(&main.join(SETTING), MAX_SETTING_BYTES).await?.unwrap_or_default();
    let mut rules = patterns(text.as_bytes());
    if !rules.is_empty() {
        let added = rules_added_by_task(worktree, base).await;
        rules.retain(|rule| !added.iter().any(|own| own == rule));
    }
    // The rules are passed as arguments, because git in a sandbox could not read the file.
    let options: Vec<_> =
        rules.into_iter().flat_map(|pattern| [OsStr::new("--exclude"), OsStr::from_bytes(pattern)]).collect();
    if options.is_empty() {
        return Ok(HashSet::new());
    }
    Ok(HashSet::from_iter(worktree.read("ls-files").args(["-z", "--others", "--ignored"]).args(options).paths().await?))
}

/// The rules that the task itself added. They do not count, though landing puts them in the user's checkout just before
/// the worktree is removed.
async fn rules_added_by_task(worktree: &Repo, base: &str) -> Vec<Vec<u8>> {
    let own = worktree.read("rev-list").args(["-1", "--first-parent", "--no-merges", &format!("{base}..HEAD")]);
    let Ok(commit) = own.args(["--", SETTING]).text().await else { return Vec::new() };
    if commit.is_empty() {
        return Vec::new();
    }
    let at = |commit: &str| worktree.read("cat-file").args(["blob", &format!("{commit}:{SETTING}")]).bytes();
    let (before, after) = (at(base).await.unwrap_or_default(), at(&commit).await.unwrap_or_default());
    let before = patterns(&before);
    let is_added = |rule: &&[u8]| !before.contains(rule) && !rule.starts_with(b"!");
    patterns(&after).into_iter().filter(is_added).map(Vec::from).collect()
}

/// Paths relative to a checkout. A folder's path ends in a slash.
#[derive(Default)]
pub(super) struct IgnoredPaths {
    pub work: Vec<PathBuf>,
    pub disposable: Vec<PathBuf>,
}

enum IgnoredKind {
    Empty,
    /// A link or an unchanged copy. It is kept if its folder also holds work.
    Replaceable,
    Cache,
    Mounted,
    Work,
    /// A folder with work in it, and also a cache or a mount.
    Mixed(IgnoredPaths),
}

struct IgnoredClassifier<'a> {
    root: &'a Path,
    changes: &'a Changes,
    copies: CopyRecord,
    named: &'a HashSet<PathBuf>,
}

/// Sorts the ignored entries of `changes`. Blocks.
pub(super) fn sort(repo: &Repo, changes: &Changes, named: &HashSet<PathBuf>) -> io::Result<IgnoredPaths> {
    let sorter = IgnoredClassifier { root: repo.root(), changes, copies: CopyRecord::read(repo.git_dir()), named };
    let with_changes: HashSet<_> = changes.uncommitted.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut sorted = IgnoredPaths::default();
    for entry in &changes.ignored {
        let entry: PathBuf = entry.components().collect();
        // Git lists the files of a cache one by one if the rule that ignores them is inside it, or is `*.pyc`.
        let mut above = entry.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
        let is_worked_in = |folder: &Path| changes.index.has_files_in(folder) || with_changes.contains(folder);
        let cache = above.find(|folder| is_tool_made(&sorter.root.join(folder)) && !is_worked_in(folder));
        match cache {
            Some(cache) => sorter.add(&mut sorted, cache, IgnoredKind::Cache),
            None => sorter.add(&mut sorted, &entry, sorter.classify(&entry)?),
        }
    }
    Ok(IgnoredPaths { work: sorted.work, disposable: disk::outermost(sorted.disposable) })
}

impl IgnoredClassifier<'_> {
    fn classify(&self, path: &Path) -> io::Result<IgnoredKind> {
        if self.changes.mounts.iter().any(|mount| mount == path) {
            return Ok(IgnoredKind::Mounted);
        }
        let place = self.root.join(path);
        let Some(metadata) = place.symlink_metadata().if_found()? else { return Ok(IgnoredKind::Empty) };
        if self.named.contains(path) || metadata.is_dir() && is_tool_made(&place) {
            Ok(IgnoredKind::Cache)
        } else if metadata.is_dir() {
            self.classify_folder(path)
        } else if metadata.is_symlink() || self.copies.has_unchanged(path, &metadata) {
            Ok(IgnoredKind::Replaceable)
        } else {
            // A socket or a pipe holds no bytes.
            Ok(if metadata.is_file() { IgnoredKind::Work } else { IgnoredKind::Empty })
        }
    }

    fn classify_folder(&self, folder: &Path) -> io::Result<IgnoredKind> {
        let place = self.root.join(folder);
        let mut contents = Vec::new();
        for child in disk::children(&place)? {
            let path = folder.join(child.file_name());
            contents.push((self.classify(&path)?, path));
        }
        let has = |test: fn(&IgnoredKind) -> bool| contents.iter().any(|(category, _)| test(category));
        let has_mount = self.changes.mounts.iter().any(|mount| mount.starts_with(folder));
        let has_cache = has(|category| matches!(category, IgnoredKind::Cache | IgnoredKind::Mixed(_)));
        if !has(|category| matches!(category, IgnoredKind::Work | IgnoredKind::Mixed(_))) {
            let rest = if has(|category| matches!(category, IgnoredKind::Replaceable)) {
                IgnoredKind::Replaceable
            } else {
                IgnoredKind::Empty
            };
            return Ok(match (has_mount, has_cache) {
                (true, _) => IgnoredKind::Mounted,
                (false, true) => IgnoredKind::Cache,
                (false, false) => rest,
            });
        }
        // A repository is useful only in one piece.
        if !has_mount && (!has_cache || disk::is_checkout(&place)) {
            return Ok(IgnoredKind::Work);
        }
        let mut sorted = IgnoredPaths::default();
        for (category, path) in contents {
            let category = if matches!(category, IgnoredKind::Replaceable) { IgnoredKind::Work } else { category };
            self.add(&mut sorted, &path, category);
        }
        Ok(IgnoredKind::Mixed(sorted))
    }

    fn add(&self, sorted: &mut IgnoredPaths, path: &Path, category: IgnoredKind) {
        let named = || if disk::is_file(&self.root.join(path)) { path.to_owned() } else { path.join("") };
        match category {
            IgnoredKind::Empty | IgnoredKind::Mounted => {}
            IgnoredKind::Replaceable | IgnoredKind::Cache => sorted.disposable.push(named()),
            IgnoredKind::Work => sorted.work.push(named()),
            IgnoredKind::Mixed(IgnoredPaths { work, disposable }) => {
                sorted.work.extend(work);
                sorted.disposable.extend(disposable);
            }
        }
    }
}
