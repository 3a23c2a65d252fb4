//! Updates the records of a repository whose folder has been renamed or moved.
//!
//! The node writes a checkout's path into that checkout's git folder, so the old path moves with it. That tells a
//! renamed repository from another clone with the same history.

use std::path::Component;

use rove_git::worktree::linked;
use rove_os::sandbox::Layout;

use super::{is_members, known_roots};
use crate::model::worktree_parts;
use crate::tasks::prelude::*;

const PATHS_KEPT: usize = 20;

static FOLLOWING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Each node has its own file, since several Rove homes may share a git folder.
fn path_file(core: &Core, git_dir: &Path) -> PathBuf {
    git_dir.join(format!("rove-path-{}", core.store.node_id()))
}

/// The paths that the checkout has had, newest first. No repository's path has a line break in it.
async fn noted_paths(core: &Core, git_dir: &Path) -> Vec<PathBuf> {
    let text = tokio::fs::read_to_string(path_file(core, git_dir)).await.unwrap_or_default();
    text.lines().map(PathBuf::from).filter(|path| path.is_absolute()).collect()
}

async fn noted_path(core: &Core, repo: &Repo) -> Option<PathBuf> {
    noted_paths(core, repo.git_dir()).await.into_iter().next()
}

async fn note_paths(core: &Core, git_dir: &Path, paths: &[PathBuf]) {
    let text: String = paths.iter().take(PATHS_KEPT).map(|path| format!("{}\n", path.display())).collect();
    // A repository that is read-only is then known by its worktrees alone.
    let _ = tokio::fs::write(path_file(core, git_dir), text).await;
}

/// Maps the former paths of renamed repositories to their current ones, for records that this node cannot rewrite.
pub(crate) async fn new_paths(core: &Core) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let mut renames = BTreeMap::new();
    for root in known_roots(core, &Settings::read(&core.home).await?)? {
        for old in noted_paths(core, &root.join(".git")).await.into_iter().skip(1) {
            if tokio::fs::try_exists(old.join(".git")).await.is_ok_and(|exists| !exists) {
                renames.insert(old, root.clone());
            }
        }
    }
    Ok(renames)
}

/// The checkout that is at `root`, or was until it was renamed.
pub(crate) async fn open(core: &Core, git: &Git, root: &Path) -> Result<Repo> {
    match Repo::open(git, root).await {
        Err(cause) => Repo::open(git, new_paths(core).await?.get(root).ok_or(cause)?).await,
        opened => opened,
    }
}

/// Notes the path of each known repository that no call has named yet.
pub(crate) async fn note_known_paths(core: &Core) -> Result<()> {
    let mut roots = known_roots(core, &Settings::read(&core.home).await?)?;
    roots.extend(core.store.routines().iter().filter_map(|routine| routine.repo.clone()));
    roots.extend(core.store.repos_with_backlogs().await?.into_iter().map(PathBuf::from));
    for root in roots {
        let git_dir = root.join(".git");
        if !tokio::fs::try_exists(path_file(core, &git_dir)).await.unwrap_or(true) {
            note_paths(core, &git_dir, &[root]).await;
        }
    }
    Ok(())
}

/// If `repo` was known under another path, moves that path's records to it. Safe to repeat after a crash.
pub(crate) async fn follow(core: &Core, repo: &Repo) -> Result<()> {
    if is_members(repo.root()) || noted_path(core, repo).await.as_deref() == Some(repo.root()) {
        return Ok(());
    }
    let _lock = FOLLOWING.lock().await;
    let noted = noted_paths(core, repo.git_dir()).await;
    if noted.first().is_some_and(|latest| latest == repo.root()) {
        return Ok(());
    }
    let mut former: BTreeSet<_> = noted.first().cloned().into_iter().collect();
    former.extend(roots_of_worktrees(core, repo).await?);
    let mut paths = vec![repo.root().to_owned()];
    for old in former.into_iter().filter(|old| old != repo.root()) {
        if !is_still_there(core, repo, &old).await {
            paths.push(old.clone());
            Rename { old, new: repo.root().to_owned() }.carry_out(core, repo).await?;
        }
    }
    // A copy does not inherit the former paths of its original.
    if paths.len() > 1 {
        paths.extend(noted.into_iter().skip(1));
    }
    note_paths(core, repo.git_dir(), &paths).await;
    Ok(())
}

/// The repositories of the tasks whose worktrees `repo` has on record.
async fn roots_of_worktrees(core: &Core, repo: &Repo) -> Result<Vec<PathBuf>> {
    let registered = linked::paths(repo).await?;
    if registered.is_empty() {
        return Ok(Vec::new());
    }
    let tasks = core.store.tasks();
    blocking(move || {
        let is_registered =
            |path: &Path| registered.contains(&path.canonicalize().unwrap_or_else(|_| without_dots(path)));
        let parts = worktree_parts(&tasks).filter(|part| is_registered(&part.checkout.path));
        Ok(parts.map(|part| part.checkout.repo.clone()).collect())
    })
    .await
}

/// Whether the repository at `old` still exists, so that `repo` is only a copy or another checkout of it.
async fn is_still_there(core: &Core, repo: &Repo, old: &Path) -> bool {
    if tokio::fs::try_exists(old.join(".git")).await.is_ok_and(|exists| !exists) {
        return false;
    }
    // A repository that cannot be read may still be the original.
    let Ok(other) = Repo::open(repo.git(), old).await else { return true };
    if other.root() == repo.root() {
        // A link has been left at the old path.
        return false;
    }
    // The original of a copy has a path file too, and a new repository at the old path has none.
    other.common_dir() == repo.common_dir()
        || noted_path(core, &other).await.is_some()
        || noted_path(core, repo).await.is_none()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[derive(Clone)]
struct Rename {
    old: PathBuf,
    new: PathBuf,
}

impl Rename {
    async fn carry_out(self, core: &Core, repo: &Repo) -> Result<()> {
        tracing::info!("the repository {} is now {}", self.old.display(), self.new.display());
        let rename = self.clone();
        let tasks = core.store.tasks();
        let objects = repo.common_dir().join("objects");
        let worktrees = blocking(move || {
            let mut worktrees = Vec::new();
            for part in worktree_parts(&tasks).filter(|part| part.checkout.repo == rename.old) {
                match part.checkout.sandbox_dir() {
                    Some(sandbox_dir) if part.folder().is_some() => {
                        Layout::follow_repo(&sandbox_dir, &rename.new, &objects)
                            .describe("give a sandbox the new path")?;
                    }
                    _ => worktrees.push(rename.folder(&part.checkout.path)),
                }
            }
            worktrees.retain(|path| path.join(".git").is_file());
            Ok(worktrees)
        });
        linked::repair(repo, &worktrees.await?).await;

        let rename = self.clone();
        Settings::edit(&core.home, move |settings| rename.edit_settings(settings)).await?;
        core.store.write(move |tx| self.edit_store(tx)).await
    }

    fn path(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.old).ok().map(|rest| self.new.components().chain(rest.components()).collect())
    }

    /// Where a task's folder is now. One at `OLD/../name` may have stayed behind or come along. Blocks.
    fn folder(&self, path: &Path) -> PathBuf {
        let Some(along) = self.path(path) else { return path.to_owned() };
        let plain = without_dots(path);
        if !plain.starts_with(&self.old) && plain.exists() { plain } else { without_dots(&along) }
    }

    fn edit_store(&self, tx: &mut Tx<'_>) -> Result<()> {
        let has_main = !tx.tasks_where(|it| it.kind == TaskKind::Main && it.checkout().repo == self.new).is_empty();
        let is_concerned = |task: &Task| {
            task.project.as_ref() == Some(&self.old) || task.parts().iter().any(|it| self.concerns(task, it.checkout))
        };
        for before in tx.tasks_where(is_concerned) {
            let mut task = Task::clone(&before);
            for checkout in task.workspace.checkouts_mut().filter(|it| self.concerns(&before, it)) {
                checkout.repo = self.folder(&checkout.repo);
                checkout.path = self.folder(&checkout.path);
            }
            if task.project.as_ref() == Some(&self.old) {
                task.project = Some(self.new.clone());
            }
            if task.kind == TaskKind::Main && has_main {
                task.kind = TaskKind::Dir;
            }
            if task.kind == TaskKind::Main && self.old.file_name() == Some(task.title.as_ref()) {
                task.title = self.new.file_name().unwrap_or_default().to_string_lossy().into_owned();
            }
            tx.save_task(task)?;
        }
        tx.rename_repo(&self.old, &self.new)
    }

    /// A repository that is nested in this one is updated when a call names it.
    fn concerns(&self, task: &Task, checkout: &Checkout) -> bool {
        let is_folder_inside = task.kind != TaskKind::Main && !task.has_base() && checkout.repo.starts_with(&self.old);
        task.workspace.remote.is_none() && (checkout.repo == self.old || is_folder_inside)
    }

    /// Settings hold the path as a value, as the key of an object, and at the end of a dotted key.
    fn edit_settings(&self, settings: &mut Settings) -> Result<()> {
        let ending = format!(".{}", self.old.display());
        // `machines` holds other machines' paths.
        for (key, mut value) in settings.values().clone().into_iter().filter(|(key, _)| key != "machines") {
            self.edit_value(&mut value);
            match key.strip_suffix(&ending) {
                Some(start) => {
                    settings.unset(&key);
                    settings.set_json(&format!("{start}.{}", self.new.display()), value);
                }
                None => settings.set_json(&key, value),
            }
        }
        Ok(())
    }

    fn edit_value(&self, value: &mut Value) {
        let renamed = |text: &str| Some(self.path(text.as_ref())?.to_string_lossy().into_owned());
        match value {
            // Other text that begins with the path may be a command line.
            Value::String(text) if Path::new(text) == self.old => *text = renamed(text).unwrap_or_default(),
            Value::Array(items) => {
                let new = Value::from(self.new.to_string_lossy());
                if items.contains(&new) {
                    items.retain(|item| item.as_str().map(Path::new) != Some(&self.old));
                }
                items.iter_mut().for_each(|item| self.edit_value(item));
            }
            Value::Object(entries) => {
                let mut edited = Map::new();
                for (key, mut value) in std::mem::take(entries) {
                    self.edit_value(&mut value);
                    match renamed(&key).filter(|_| Path::new(&key) == self.old) {
                        // An entry that the new path already has is kept.
                        Some(new) => drop(edited.entry(new).or_insert(value)),
                        None => drop(edited.insert(key, value)),
                    }
                }
                *entries = edited;
            }
            _ => {}
        }
    }
}
