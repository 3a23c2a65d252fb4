//! Keeps a task's variables from pointing into another checkout. Otherwise its tests would run that checkout's code.

use std::os::unix::ffi::OsStringExt;

use rove_proto::limits;
use rove_runtime::prelude::*;

use crate::Environment;
use crate::repoint::Repointing;

/// Variables that locate the user's own files. They are never changed, even if they point into a repository.
const USER_PATH_VARIABLES: [&str; 7] =
    ["HOME", "SHELL", "TMPDIR", "SSH_AUTH_SOCK", "ROVE_HOME_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];
const MAX_POINTER_BYTES: usize = 1 << 20;

impl Environment {
    /// Each pair is a repository's main checkout and the task's checkout. A path in any other checkout of that
    /// repository becomes the same path in the task's. A variable is removed if its new path does not exist.
    pub async fn within(self, checkouts: Vec<(PathBuf, PathBuf)>) -> Self {
        let before = self.clone();
        rove_proto::blocking(move || Ok(self.repointed(&checkouts))).await.unwrap_or(before)
    }

    /// Leaves out every path that is in one of `folders`, also from a list such as PATH.
    pub fn outside(self, folders: &HashSet<&Path>) -> Self {
        let is_inside = |path: &[u8]| Path::new(OsStr::from_bytes(path)).ancestors().any(|it| folders.contains(it));
        let variables = self.variables();
        let mut environment = self;
        for (name, value) in variables.iter().filter(|(name, _)| !is_user_path_variable(name)) {
            let (gone, kept): (Vec<&[u8]>, Vec<&[u8]>) =
                value.as_bytes().split(|byte| *byte == b':').partition(|path| is_inside(path));
            if kept.is_empty() {
                environment = environment.without(name);
            } else if !gone.is_empty() {
                environment = environment.with(name, OsString::from_vec(kept.join(&b':')));
            }
        }
        environment
    }

    fn repointed(self, checkouts: &[(PathBuf, PathBuf)]) -> Self {
        let mut moves = Repointing::default();
        let home = self.home();
        for (repo, own) in checkouts {
            // A home folder that is kept in git is not treated as a checkout.
            for other in all_checkouts(repo, own).iter().filter(|other| !home.starts_with(other)) {
                moves.add(other, own);
            }
        }
        let mut environment = self.without_foreign_venv(&moves);
        for (name, value) in environment.variables().iter().filter(|(name, _)| !is_user_path_variable(name)) {
            let Some(moved) = moves.apply(value.as_bytes()).map(OsString::from_vec) else { continue };
            let is_one_path = Path::new(&moved).is_absolute() && !moved.as_bytes().contains(&b':');
            environment = match is_one_path && !Path::new(&moved).exists() {
                true => environment.without(name),
                false => environment.with(name, moved),
            };
        }
        environment
    }

    /// Deactivates a Python environment that belongs to another repository, or has another checkout installed in it.
    fn without_foreign_venv(self, moves: &Repointing) -> Self {
        let Some(venv) = self.get("VIRTUAL_ENV").map(PathBuf::from).filter(|venv| !moves.covers(venv)) else {
            return self;
        };
        let is_in_project = venv.parent().is_some_and(|folder| folder != self.home() && folder.join(".git").exists());
        if !is_in_project && !editable_installs(&venv).any(|pointer| moves.apply(&pointer).is_some()) {
            return self;
        }
        let path: Vec<_> = self.path().filter(|folder| !folder.starts_with(&venv)).collect();
        self.with_path(path.into_iter()).without("VIRTUAL_ENV").without("VIRTUAL_ENV_PROMPT")
    }
}

fn is_user_path_variable(name: &OsStr) -> bool {
    USER_PATH_VARIABLES.iter().any(|kept| name == *kept)
}

/// Every checkout of the repository, including `own`. Empty if `own` is a plain folder.
fn all_checkouts(repo: &Path, own: &Path) -> Vec<PathBuf> {
    let read = |file: PathBuf| limits::read_text(&file, MAX_POINTER_BYTES).ok();
    let entry = read(own.join(".git")).and_then(|link| Some(own.join(link.strip_prefix("gitdir:")?.trim())));
    let entries = match entry {
        Some(entry) => entry.join(".."),
        None if own.join(".git").is_dir() => own.join(".git/worktrees"),
        None => return Vec::new(),
    };
    let linked = children(&entries).filter_map(|entry| {
        let link = entry.join(read(entry.join("gitdir"))?.trim());
        link.parent()?.canonicalize().ok()
    });
    linked.chain([repo.to_owned(), own.to_owned()]).collect()
}

/// The contents of the files that point a Python environment at source folders.
fn editable_installs(venv: &Path) -> impl Iterator<Item = Vec<u8>> {
    let is_pointer = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.contains("editable")
    };
    let files = children(&venv.join("lib")).flat_map(|python| children(&python.join("site-packages")));
    files.filter(is_pointer).filter_map(|file| limits::read_file(&file, MAX_POINTER_BYTES).ok())
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
