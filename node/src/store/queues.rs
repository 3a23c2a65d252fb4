//! The entries of the landing queues, the pause of the work queue, and the record of what both have done.

use rove_proto::pb::BacklogTitle;
use rove_runtime::operations::{self, Operation};
use rove_runtime::prelude::*;
use rusqlite::Connection;

use super::{Store, Tx, parse, records, rows, serialize};
use crate::model::landing_queue::Entry;
use crate::model::{Event, QueueStep, QueueStepKind, Task};

const STEPS_KEPT: i64 = 50_000;
const TITLES_KEPT: i64 = 100_000;

/// Open for as long as no waiting task may start.
#[derive(Serialize, Deserialize)]
struct Pause {}

impl Operation for Pause {
    const KIND: &'static str = "work-pause";

    fn key(&self) -> String {
        String::new()
    }
}

pub(super) fn load_entries(connection: &Connection) -> Result<BTreeMap<TaskId, Arc<Entry>>> {
    Ok(operations::all::<Entry>(connection)?.into_iter().map(|entry| (entry.task.clone(), Arc::new(entry))).collect())
}

pub(super) fn load_pause(connection: &Connection) -> Result<bool> {
    Ok(!operations::all::<Pause>(connection)?.is_empty())
}

fn backlog_titles(connection: &Connection, repo: &Path) -> Result<HashMap<String, BacklogTitle>> {
    let query = "SELECT title, record FROM backlog_titles WHERE repo = ?";
    let found: Vec<(String, String)> = rows(connection, query, [repo.to_string_lossy()])?;
    found.into_iter().map(|(title, record)| Ok((title, parse(&record)?))).collect()
}

impl Tx<'_> {
    pub(crate) fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.is_paused = Some(is_paused);
        self.set_open(&Pause {}, is_paused)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused.unwrap_or_else(|| self.cache.read().is_paused)
    }

    pub(crate) fn operation<O: Operation>(&self, key: &str) -> Result<Option<O>> {
        operations::find(&self.sql, key)
    }

    pub(crate) fn entry(&self, task: &TaskId) -> Option<Entry> {
        let found = self.entries.get(task).cloned().unwrap_or_else(|| self.cache.read().entries.get(task).cloned());
        found.map(Arc::unwrap_or_clone)
    }

    pub(crate) fn entries_where(&self, test: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let cache = self.cache.read();
        let unchanged = cache.entries.values().filter(|entry| !self.entries.contains_key(&entry.task));
        unchanged.chain(self.entries.values().flatten()).filter(|it| test(it)).map(|it| Entry::clone(it)).collect()
    }

    pub(crate) fn put_entry(&mut self, entry: Entry) -> Result<()> {
        self.set_open(&entry, true)?;
        self.entries.insert(entry.task.clone(), Some(Arc::new(entry)));
        Ok(())
    }

    pub(crate) fn remove_entry(&mut self, task: &TaskId) -> Result<()> {
        self.entries.insert(task.clone(), None);
        self.close::<Entry>(task.as_str())
    }

    fn keep_step(&mut self, step: &QueueStep) -> Result<()> {
        let insert = "INSERT INTO queue_steps (at, record) VALUES (?, ?)";
        self.sql.prepare_cached(insert)?.execute((step.at, serialize(step)?))?;
        let too_old = self.sql.last_insert_rowid() - STEPS_KEPT;
        Ok(self.sql.prepare_cached("DELETE FROM queue_steps WHERE seq <= ?")?.execute([too_old]).map(drop)?)
    }

    /// Lets `digest` tell of a landing after its task is gone.
    pub(super) fn keep_landing_of(&mut self, id: &TaskId) -> Result<()> {
        let Ok(task) = self.task(id) else { return Ok(()) };
        let Some((note, commit, at)) = task.landing() else { return Ok(()) };
        let (kind, title, repo) = (QueueStepKind::LandedAndGone, task.title.clone(), task.project().to_owned());
        self.keep_step(&QueueStep { kind, at, task: id.clone(), title, repo, note, commit })
    }

    pub(crate) fn log_step(&mut self, step: &QueueStep) -> Result<()> {
        self.keep_step(step)?;
        self.append(&Event::QueueStep { task: step.task.clone(), kind: step.kind, note: step.note.clone() })
    }

    /// Notes that the task `id` has landed, on each task that waits for it and for which `met` has an edge.
    pub(crate) fn meet(&mut self, id: &str, met: impl Fn(&Task) -> Option<pb::Prerequisite>) -> Result<()> {
        let is_it = |edge: &pb::Prerequisite| edge.task_id == id && !edge.landed;
        for task in self.tasks_where(|task| task.waiting().is_some_and(|waiting| waiting.after.iter().any(is_it))) {
            let Some(met) = met(&task) else { continue };
            self.update_task(&task.id, |task| {
                let Some(waiting) = task.waiting_mut() else { return };
                for edge in waiting.after.iter_mut().filter(|edge| is_it(edge)) {
                    (edge.landed, edge.commit, edge.is_on_remote) = (true, met.commit.clone(), met.is_on_remote);
                }
                waiting.explain_afresh();
            })?;
        }
        Ok(())
    }

    /// Has the tasks that still wait for `old` wait for `new`.
    pub(crate) fn replace_prerequisite(&mut self, old: &TaskId, new: &TaskId) -> Result<()> {
        let is_it = |edge: &pb::Prerequisite| edge.task_id == old.as_str() && !edge.landed;
        for task in self.tasks_where(|task| task.waiting().is_some_and(|waiting| waiting.after.iter().any(is_it))) {
            self.update_task(&task.id, |task| {
                let Some(waiting) = task.waiting_mut() else { return };
                waiting.after.iter_mut().filter(|edge| is_it(edge)).for_each(|edge| edge.task_id = new.to_string());
                waiting.explain_afresh();
            })?;
        }
        Ok(())
    }

    /// Records that `commit` has landed a task in the checkout `repo`, for all that must outlive the task.
    pub(crate) fn note_landed(&mut self, task: &str, repo: &Path, commit: &str) -> Result<()> {
        let landed = pb::Prerequisite { commit: Some(commit.into()), ..Default::default() };
        self.change_backlog_title(&task.into(), |title| title.landed = Some(commit.to_owned()))?;
        // The hub tells the tasks of other checkouts, since it knows which of those are of the same repository.
        self.meet(task, |waiting| (waiting.checkout().repo == repo).then(|| landed.clone()))
    }

    pub(crate) fn backlog_titles(&self, repo: &Path) -> Result<HashMap<String, BacklogTitle>> {
        backlog_titles(&self.sql, repo)
    }

    pub(crate) fn put_backlog_title(&mut self, repo: &Path, key: &str, title: &BacklogTitle) -> Result<()> {
        let row = (repo.to_string_lossy(), key, title.task.as_str(), serialize(title)?);
        self.sql.prepare_cached("REPLACE INTO backlog_titles VALUES (?, ?, ?, ?)")?.execute(row)?;
        let too_old = self.sql.last_insert_rowid() - TITLES_KEPT;
        Ok(self.sql.prepare_cached("DELETE FROM backlog_titles WHERE rowid <= ?")?.execute([too_old]).map(drop)?)
    }

    /// Does nothing for a task that no backlog has made.
    pub(crate) fn change_backlog_title(&mut self, task: &TaskId, change: impl FnOnce(&mut BacklogTitle)) -> Result<()> {
        let query = "SELECT record FROM backlog_titles WHERE task = ?";
        let Some(mut title) = records(&self.sql, query, [task.as_str()])?.pop() else { return Ok(()) };
        change(&mut title);
        let row = (serialize(&title)?, task.as_str());
        Ok(self.sql.execute("UPDATE backlog_titles SET record = ? WHERE task = ?", row).map(drop)?)
    }
}

impl Store {
    /// The entries that pass `test`, in the order that they joined their queues.
    pub(crate) fn entries(&self, test: impl Fn(&Entry) -> bool) -> Vec<Arc<Entry>> {
        let mut found: Vec<_> = self.read(|cache| cache.entries.values().filter(|it| test(it)).cloned().collect());
        found.sort_by(|one, other| (one.since, &one.place).cmp(&(other.since, &other.place)));
        found
    }

    pub(crate) fn entry(&self, task: &str) -> Option<Arc<Entry>> {
        self.read(|cache| cache.entries.get(task).cloned())
    }

    pub(crate) async fn backlog_titles(&self, repo: PathBuf) -> Result<HashMap<String, BacklogTitle>> {
        self.database.run(move |connection| backlog_titles(connection, &repo)).await
    }

    /// Oldest first.
    pub(crate) async fn queue_steps(&self, since: i64) -> Result<Vec<QueueStep>> {
        self.select("SELECT record FROM queue_steps WHERE at >= ? ORDER BY seq", [since]).await
    }

    /// Why each chosen attempt was chosen, which may have been long before it landed.
    pub(crate) async fn reasons_of_choices(&self) -> Result<HashMap<TaskId, String>> {
        let query = "SELECT record FROM queue_steps WHERE record ->> 'kind' = 'chosen' ORDER BY seq";
        let steps: Vec<QueueStep> = self.select(query, ()).await?;
        Ok(steps.into_iter().map(|step| (step.task, step.note)).collect())
    }
}
