//! Imports from the original, TypeScript Rove. Its files are in the same `.rove` folder, and are only read.

mod backlogs;
mod conversation;
mod files;
mod place;
mod record;
mod routines;

use rove_git::Git;
use rove_proto::pb::{Finding, ImportOutcome, ImportReply, ImportedTask};

use self::conversation::Transcripts;
use self::record::OriginalTask;
use crate::features::prelude::*;
use crate::tasks::original;

/// Two imports at once would each treat the other's tasks as new.
static IMPORT_LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

struct Import {
    core: &'static Core,
    /// The keys of what earlier runs have imported.
    earlier: BTreeSet<String>,
    git: Git,
    settings: Settings,
    transcripts: Transcripts,
    /// This node's tasks, including the ones that a dry run would have added.
    tasks: BTreeMap<TaskId, Arc<Task>>,
    dry_run: bool,
}

/// Each task is one transaction, so a run that was cut short is finished by the next.
pub(crate) async fn import(core: &'static Core, dry_run: bool) -> Result<ImportReply> {
    let _lock = IMPORT_LOCK.lock().await;
    let read = || Ok((files::tasks(&core.home)?, files::not_imported(&core.home), original::daemons(&core.home)));
    let (mut rows, left, running) = blocking(read).await?;
    // Import parents and owners first, and a worktree before any folder that may be inside it.
    rows.sort_by_key(|row| {
        (["sharesWorkspaceOf", "parentTaskId"].map(|key| row[key].is_string()), row["kind"] == "dir")
    });

    let environment = core.environment(&[]).await;
    let folders = rows.iter().filter_map(|row| row["worktreePath"].as_str()).map(Into::into).collect();
    let mut import = Import {
        core,
        earlier: core.store.imported().await?,
        git: core.git_in(&environment),
        settings: Settings::read(&core.home).await?,
        transcripts: Transcripts::new(environment, folders),
        tasks: core.store.tasks().into_iter().map(|task| (task.id.clone(), task)).collect(),
        dry_run,
    };
    let mut tasks = Vec::new();
    for row in rows {
        let line = |key: &str| row[key].as_str().and_then(title::flatten).unwrap_or_default();
        let imported = if import.earlier.contains(&line("id")) { None } else { Some(import.import_task(&row).await) };
        tasks.push(outcome(line("id"), line("title"), imported));
    }
    let routines = routines::import(&import, !running.is_empty()).await?;
    let backlogs = backlogs::import(&import).await?;
    Ok(ImportReply { tasks, left, running, routines, backlogs })
}

/// `imported` is `None` if an earlier run imported the item.
fn outcome(id: String, title: String, imported: Option<Result<Vec<String>>>) -> ImportedTask {
    let (outcome, remarks) = match imported {
        None => (ImportOutcome::Earlier, Vec::new()),
        Some(Ok(remarks)) => (ImportOutcome::Imported, remarks),
        Some(Err(why)) => (ImportOutcome::Skipped, vec![why.message.clone()]),
    };
    ImportedTask { id, title, outcome: outcome.into(), remarks }
}

impl Import {
    /// Returns remarks for the user. An error says why the task is skipped.
    async fn import_task(&mut self, row: &Value) -> Result<Vec<String>> {
        let record =
            OriginalTask::deserialize(row).map_err(|cause| skip(format!("its record cannot be read: {cause}")))?;
        if !ids::is_ulid(record.id.as_str()) || self.tasks.contains_key(&record.id) {
            return Err(skip("its id is not a ULID, or is another task's"));
        }
        let mut remarks = Vec::new();
        let place = place::find(self, &record, &mut remarks).await?;
        let catalog = Catalog(&self.settings);
        let engine = match record.engine() {
            Some(selector) => catalog.resolve(selector)?,
            None => catalog.default_for(&record.repo)?,
        };
        let engine = engine.pin(record.model.clone(), record.model_effort.clone()).or_else(|refusal| {
            remarks.push(format!("its model and effort are dropped: {}", refusal.message));
            engine.pin(None, None)
        })?;
        let new = Task::new(record.id.clone(), title::PLACEHOLDER.to_owned(), place.workspace, engine);
        let mut task = record.fill(Task { repo_id: place.repo_id, ..new }, self.core.store.node_id(), &mut remarks);
        if task.parent.take_if(|parent| self.tasks.get(parent).is_none_or(|it| it.parent.is_some())).is_some() {
            remarks.push("its parent was not imported, so it has none".to_owned());
        }
        self.refuse_duplicate(&task)?;
        let conversation = self.transcripts.conversation(&self.settings, &task, &mut remarks).await?;
        let tab = conversation.map(|known| Tab { conversation: Some(known), ..Tab::new(task.first_tab()) });

        let task = if self.dry_run { Arc::new(task) } else { self.save(task, tab, &mut remarks).await? };
        self.tasks.insert(task.id.clone(), task);
        Ok(remarks)
    }

    /// Refuses a second task for one folder, since deleting either would remove the other's files.
    fn refuse_duplicate(&self, task: &Task) -> Result<()> {
        let is_duplicate = |other: &&Arc<Task>| match task.workspace.backend {
            Backend::Dir if other.workspace.backend == Backend::Worktree => {
                other.parts().iter().any(|part| task.checkout().path.starts_with(&part.checkout.path))
            }
            Backend::Dir => {
                task.kind == TaskKind::Main && other.kind == task.kind && other.checkout().repo == task.checkout().repo
            }
            Backend::Worktree if other.workspace.backend == Backend::Worktree => {
                let theirs: Vec<&Path> = other.parts().iter().map(|part| part.checkout.path.as_path()).collect();
                task.parts().iter().any(|part| theirs.contains(&part.checkout.path.as_path()))
            }
            _ => false,
        };
        match self.tasks.values().find(is_duplicate) {
            Some(other) => Err(skip(format!("its folder already has the task {}", other.id))),
            None => Ok(()),
        }
    }

    async fn save(&self, task: Task, tab: Option<Tab>, remarks: &mut Vec<String>) -> Result<Arc<Task>> {
        let core = self.core;
        let _lock = core.locks.tasks.lock(&task.id).await;
        let write = move |tx: &mut Tx<'_>| {
            tx.note_import(task.id.as_str())?;
            let task = tx.put_task(task)?;
            tab.map(|tab| tx.put_tab(tab)).transpose()?;
            Ok(task)
        };
        let task = core.store.write(write).await?;
        if matches!(task.workspace.state, WorkspaceState::Cutting { .. }) {
            let cut = workspace::ensure(core, &self.git, task.clone()).await;
            remarks.extend(cut.err().map(|cause| format!("that failed, and `send` tries again: {}", cause.message)));
        } else if files::was_set_up(&core.home, &task.checkout().path).await {
            // If this fails, the init script only runs once more.
            let _ = session::skip_init(&core.home, &task).await;
        }
        tasks::find(core, task.id.as_str())
    }
}

fn skip(why: impl std::fmt::Display) -> Error {
    Error::internal(why)
}

/// What `rove doctor` says about the original Rove, if anything.
pub(crate) async fn finding(core: &Core) -> Option<Finding> {
    let home = core.home.clone();
    let (running, rows) = blocking(move || Ok((original::daemons(&home), files::tasks(&home)))).await.ok()?;
    if !running.is_empty() {
        let text = format!("the original Rove runs in this home too: {}", running.join(", "));
        let remedy = "Before you work on its tasks from here, run `reset` with its executable, not with this one.";
        return Some(Finding::note("original", text, remedy));
    }
    let count = rows.ok()?.len();
    (count > 0 && core.store.imported().await.ok()?.is_empty()).then(|| {
        let text = format!("the original Rove has tasks in this home ({count})");
        Finding::note("original", text, "`rove import --dry-run` says what `rove import` would take over.")
    })
}
