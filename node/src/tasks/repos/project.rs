//! Projects: the repositories that the user has saved, each with a `main` task that stands for its own checkout.

use rove_engines::Catalog;

use crate::model::{Workspace, WorkspaceState};
use crate::tasks::prelude::*;
use crate::tasks::tree;

/// Whether the checkout is temporary, and so should not be saved. In a temporary Rove home, `/tmp` does not count.
pub(crate) fn is_scratch(home: &Home, repo: &Path) -> bool {
    let temporary = [std::env::temp_dir(), "/tmp".into()];
    let is_temporary = |path: &Path| temporary.iter().any(|folder| path.starts_with(folder));
    repo.iter().any(|name| name == ".scratch" || name == ".dev-sandbox")
        || super::is_members(repo)
        || is_temporary(repo) && !is_temporary(home.root())
}

fn is_main_of(task: &Task, root: &Path) -> bool {
    task.kind == TaskKind::Main && task.checkout().repo == root
}

/// Saves a repository as a project. Returns whether it is new.
pub(crate) async fn save(core: &Core, repo: &Repo) -> Result<bool> {
    super::renamed::follow(core, repo).await?;
    let root = repo.root().to_owned();
    let settings = Settings::read(&core.home).await?;
    let is_listed = settings.get(settings::SAVED_REPOS)?.contains(&root);
    if is_listed && core.store.tasks().iter().any(|task| is_main_of(task, &root)) {
        return Ok(false);
    }
    let workspace = Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder(root.clone()));
    let title = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy().into_owned();
    let engine = Catalog(&settings).default_for(&root)?.pin(None, None)?;
    let main =
        Task { kind: TaskKind::Main, repo_id: repo.id().await, ..Task::new(ids::fresh(), title, workspace, engine) };
    let add_once = move |tx: &mut Tx<'_>| {
        let is_new = tx.tasks_where(|task| is_main_of(task, &main.checkout().repo)).is_empty();
        if is_new { tx.put_task(main).map(drop) } else { Ok(()) }
    };
    core.store.write(add_once).await?;
    edit_saved(core, move |saved| saved.extend((!saved.contains(&root)).then_some(root))).await?;
    Ok(true)
}

/// Drops a project from the list. Returns whether it was there.
pub(crate) async fn forget(core: &Core, root: PathBuf) -> Result<bool> {
    let main = core.store.tasks().into_iter().find(|task| is_main_of(task, &root));
    if let Some(main) = &main {
        let _lock = core.locks.tasks.lock(&main.id).await;
        if core.store.tabs(&main.id).iter().any(|tab| tab.open_run().is_some()) {
            let message = format!("a terminal is open in {}; leave it first", root.display());
            return Err(Error::new(Code::MainTask, message).next(["attach", main.id.as_str()]));
        }
        core.host.end(&main.id).await?;
        let id = main.id.clone();
        core.store.write(move |tx| tree::remove(tx, &id)).await?;
    }
    Ok(edit_saved(core, move |saved| saved.retain(|path| *path != root)).await? || main.is_some())
}

/// Returns whether the list changed.
async fn edit_saved(core: &Core, edit: impl FnOnce(&mut Vec<PathBuf>) + Send + 'static) -> Result<bool> {
    let edit = |settings: &mut Settings| {
        let mut saved = settings.get(settings::SAVED_REPOS)?;
        let before = saved.len();
        edit(&mut saved);
        if saved.len() != before {
            settings.set(settings::SAVED_REPOS, &saved)?;
        }
        Ok(saved.len() != before)
    };
    Settings::edit(&core.home, edit).await
}
