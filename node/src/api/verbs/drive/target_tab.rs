//! Chooses the tab for a new conversation or shell: the named task's first tab, or that of a new child task.

use rove_runtime::locks::Guard;

use crate::api::verbs::prelude::*;
use crate::tasks::shared_folder;

pub(super) struct TabRequest {
    /// The named task itself may be used, if its first tab is free.
    pub may_use_task: bool,
    /// The title of a new child task.
    pub title: String,
    /// Replaces the named task's engine.
    pub engine: Option<EnginePin>,
}

pub(super) struct TargetTab {
    /// The task with the engine to start. That engine is stored only after the start has been tried.
    pub task: Task,
    /// This request has opened the session already, before a crash.
    pub is_open: bool,
    host: TaskId,
    _lock: Guard,
}

pub(super) async fn pin(call: &Call, command: Option<&str>) -> Result<Option<EnginePin>> {
    let Some(command) = command else { return Ok(None) };
    Catalog(&Settings::read(&call.core.home).await?).resolve(command)?.pin(None, None).map(Some)
}

/// Restores a worktree that Rove removed. One that has vanished is not remade, which would hide the loss of work.
pub(super) async fn with_folder(call: &Call, task: Arc<Task>) -> Result<Arc<Task>> {
    if task.folder().is_some() { Ok(task) } else { workspace::ensure(call.core, &call.git().await, task).await }
}

impl TargetTab {
    /// The choice is stored, so a retry makes no second child.
    pub(super) async fn find(call: &Call, host: &str, wanted: TabRequest) -> Result<Self> {
        let (core, request) = (call.core, call.request.clone());
        let earlier = match core.store.retry_note(&request.id).await? {
            Some(RetryNote::Open { tab }) => Some(tab.task),
            _ => None,
        };
        let (mut task, mut lock) = tasks::lock(core, earlier.as_ref().map_or(host, TaskId::as_str)).await?;
        let session = core.host.session(&task.first_tab()).await.map_err(|error| error.task(host))?;
        let is_ours = |generation: &str| generation == request.id.as_str();
        let is_open = session.is_some_and(|info| is_ours(&info.generation));
        let tab = core.store.tab(&task.first_tab()).filter(Tab::is_listed);
        let is_free = tab.is_none_or(|tab| tab.run.is_some_and(|run| is_ours(&run.generation)));

        if is_free && (wanted.may_use_task || earlier.is_some()) {
            task = with_folder(call, task).await?;
            let operation = RetryNote::Open { tab: task.first_tab() };
            core.store.write(move |tx| tx.note_for_retry(&request, &operation)).await?;
        } else {
            // The owner of the folder is locked next, and may be this task.
            drop(lock);
            let engine = wanted.engine.clone().unwrap_or_else(|| task.engine.clone());
            let (child, folder) =
                shared_folder::shared_child(core, &call.git().await, &task, wanted.title, engine).await?;
            let child = Task { dispatcher: call.sender(), ..child };
            lock = core.locks.tasks.lock(&child.id).await;
            let add_child = move |tx: &mut Tx<'_>| {
                tx.note_for_retry(&request, &RetryNote::Open { tab: child.first_tab() })?;
                tree::insert(tx, child)
            };
            task = core.store.write(add_child).await?;
            drop(folder);
        }
        fail_point!("open.recorded");
        let task = Task { engine: wanted.engine.unwrap_or_else(|| task.engine.clone()), ..Arc::unwrap_or_clone(task) };
        Ok(Self { task, is_open, host: host.into(), _lock: lock })
    }

    pub(super) fn child_id(&self) -> Option<String> {
        (self.task.id != self.host).then(|| self.task.id.to_string())
    }

    /// Records the outcome of the start. A refused start is undone, so it may be tried again.
    pub(super) async fn settle<T>(&self, call: &Call, outcome: Result<T>) -> Result<T> {
        let (store, id, request) = (&call.core.store, self.task.id.clone(), call.request.clone());
        if outcome.is_ok() || store.tab(&self.task.first_tab()).is_some_and(|tab| tab.is_listed()) {
            let engine = self.task.engine.clone();
            if store.task(id.as_str())?.engine != engine {
                store.update_task(&id, |task| task.engine = engine).await?;
            }
            return outcome;
        }
        let is_child = id != self.host;
        let undo = move |tx: &mut Tx<'_>| {
            tx.take_back(&request)?;
            if is_child { tree::remove(tx, &id) } else { Ok(()) }
        };
        store.write(undo).await?;
        outcome.map_err(|refusal| refusal.task(&self.host).with(|error| error.session = None))
    }
}
