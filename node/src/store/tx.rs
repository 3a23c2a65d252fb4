//! One transaction. Every change to a task or a tab appends its event here, so none can be forgotten.

use parking_lot::RwLock;
use rove_engines::Activity;
use rove_proto::ids::RoutineId;
use rove_proto::pb::{Signal, State};
use rove_runtime::prelude::*;
use rusqlite::{Connection, Transaction};

use super::{Cache, OpenCheckpoint, OpenDeletion, OpenRemoval, serialize};
use crate::model::landing_queue::Entry;
use crate::model::supervision::Supervision;
use crate::model::{Event, Note, Routine, Tab, TabKey, Task};

pub(crate) struct Tx<'a> {
    pub(super) sql: Transaction<'a>,
    pub(super) seq: u64,
    pub(super) cache: &'a RwLock<Cache>,
    /// Changes that readers see only after the commit. `None` is a removal.
    tasks: BTreeMap<TaskId, Option<Arc<Task>>>,
    tabs: BTreeMap<TabKey, Option<Tab>>,
    pub(super) routines: BTreeMap<RoutineId, Option<Arc<Routine>>>,
    pub(super) entries: BTreeMap<TaskId, Option<Arc<Entry>>>,
    pub(super) is_paused: Option<bool>,
    pub(super) notes: Option<Vec<(u64, Note)>>,
}

impl<'a> Tx<'a> {
    pub(super) fn begin(connection: &'a mut Connection, cache: &'a RwLock<Cache>) -> Result<Self> {
        let seq = cache.read().seq;
        let (tasks, tabs, routines, entries) = Default::default();
        Ok(Self {
            sql: connection.transaction()?,
            seq,
            cache,
            tasks,
            tabs,
            routines,
            entries,
            is_paused: None,
            notes: None,
        })
    }

    pub(super) fn commit(self) -> Result<()> {
        self.sql.commit()?;
        let mut cache = self.cache.write();
        cache.seq = self.seq;
        merge(&mut cache.tasks, self.tasks);
        merge(&mut cache.tabs, self.tabs);
        merge(&mut cache.routines, self.routines);
        merge(&mut cache.entries, self.entries);
        cache.is_paused = self.is_paused.unwrap_or(cache.is_paused);
        if let Some(notes) = self.notes {
            cache.notes = notes;
        }
        Ok(())
    }

    pub(crate) fn task(&self, id: &TaskId) -> Result<Arc<Task>> {
        let found = self.tasks.get(id).cloned().unwrap_or_else(|| self.cache.read().tasks.get(id).cloned());
        found.ok_or_else(|| Error::task_not_found(id))
    }

    /// Oldest first.
    pub(crate) fn tasks_where(&self, test: impl Fn(&Task) -> bool) -> Vec<Arc<Task>> {
        let cache = self.cache.read();
        let unchanged = cache.tasks().filter(|task| !self.tasks.contains_key(&task.id));
        let mut found: Vec<_> = unchanged.chain(self.tasks.values().flatten()).filter(|it| test(it)).cloned().collect();
        found.sort_by(|one, other| one.id.cmp(&other.id));
        found
    }

    /// Refuses to change a moving task, to give it a child, or to let another task share its folder.
    pub(crate) fn put_task(&mut self, task: Task) -> Result<Arc<Task>> {
        let concerned = [Some(&task.id), task.parent.as_ref(), task.workspace.owner.as_ref()];
        concerned.into_iter().flatten().try_for_each(|id| self.refuse_if_moving(id))?;
        self.save_task(task)
    }

    /// Saves a task even if it is moving to another machine.
    pub(crate) fn save_task(&mut self, task: Task) -> Result<Arc<Task>> {
        self.sql.execute("REPLACE INTO tasks VALUES (?, ?)", (task.id.as_str(), serialize(&task)?))?;
        let before = self.task(&task.id).ok();
        if task.is_being_deleted() != before.as_ref().is_some_and(|before| before.is_being_deleted()) {
            self.set_open(&OpenDeletion { task: task.id.clone() }, task.is_being_deleted())?;
        }
        self.append(&Event::TaskChanged { task: task.id.clone() })?;
        if let Some((state, at)) = task.outcome()
            && before.is_some_and(|before| before.outcome().is_none_or(|(earlier, _)| earlier != state))
        {
            let setback = task.job.as_ref().filter(|_| state == State::Stuck).and_then(|job| job.setback());
            self.append(&Event::OutcomeReached {
                task: task.id.clone(),
                state,
                at,
                note: setback.map(|it| it.reason),
            })?;
        }
        let task = Arc::new(task);
        self.tasks.insert(task.id.clone(), Some(task.clone()));
        Ok(task)
    }

    pub(crate) fn update_task(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) -> Result<Arc<Task>> {
        let mut task = Arc::unwrap_or_clone(self.task(id)?);
        change(&mut task);
        self.put_task(Task { updated_at: time::now(), ..task })
    }

    /// Writes the task only if something changed, and leaves its `updated_at` alone.
    pub(crate) fn supervise<T>(&mut self, id: &TaskId, change: impl FnOnce(&mut Supervision) -> T) -> Result<T> {
        let task = self.task(id)?;
        let mut supervision = task.supervision.clone();
        let outcome = change(&mut supervision);
        if supervision != task.supervision {
            self.put_task(Task { supervision, ..Arc::unwrap_or_clone(task) })?;
        }
        Ok(outcome)
    }

    pub(crate) fn remove_task(&mut self, id: &TaskId) -> Result<()> {
        self.keep_landing_of(id)?;
        self.sql.execute("DELETE FROM tasks WHERE id = ?", [id.as_str()])?;
        for table in ["tabs", "held_prompts", "reports", "conversations"] {
            self.sql.execute(&format!("DELETE FROM {table} WHERE task = ?"), [id.as_str()])?;
        }
        self.close::<OpenDeletion>(id.as_str())?;
        self.close::<OpenRemoval>(id.as_str())?;
        self.close::<OpenCheckpoint>(id.as_str())?;
        self.tasks.insert(id.clone(), None);
        self.tabs.extend(self.cache.read().tabs(id).map(|tab| (tab.key.clone(), None)));
        self.append(&Event::TaskRemoved { task: id.clone() })
    }

    pub(crate) fn tab(&self, key: &TabKey) -> Option<Tab> {
        self.tabs.get(key).cloned().unwrap_or_else(|| self.cache.read().tabs.get(key).cloned())
    }

    pub(crate) fn tabs(&self, task: &TaskId) -> Vec<Tab> {
        let cache = self.cache.read();
        let unchanged = cache.tabs(task).filter(|tab| !self.tabs.contains_key(&tab.key));
        unchanged.chain(self.tabs.values().flatten().filter(|tab| tab.key.task == *task)).cloned().collect()
    }

    pub(crate) fn put_tab(&mut self, tab: Tab) -> Result<()> {
        let key = tab.key.clone();
        let task = self.task(&key.task)?;
        if tab.owes_checkpoint && task.has_base() {
            self.set_open(&OpenCheckpoint { owner: task.folder_owner().clone() }, true)?;
        }
        let row = (key.task.as_str(), key.tab.as_str(), serialize(&tab)?);
        self.sql.execute("REPLACE INTO tabs VALUES (?, ?, ?)", row)?;
        self.tabs.insert(key.clone(), Some(tab));
        self.append(&Event::TabChanged { tab: key })
    }

    pub(crate) fn remove_tab(&mut self, key: &TabKey) -> Result<()> {
        self.sql.execute("DELETE FROM tabs WHERE task = ? AND tab = ?", (key.task.as_str(), key.tab.as_str()))?;
        self.tabs.insert(key.clone(), None);
        self.append(&Event::TabChanged { tab: key.clone() })
    }

    /// Sets the tab's activity, to be saved with [`Tx::put_tab`]. If the state is the same, it keeps its start time.
    pub(crate) fn transition(&mut self, tab: &mut Tab, mut next: Activity) -> Result<()> {
        if let Some(current) = tab.activity.as_ref().filter(|current| current.state == next.state) {
            next.at = current.at;
        } else {
            // A turn that was interrupted, or has failed, has changed files too.
            let was_at_work = tab.activity.as_ref().is_some_and(|it| it.is_mid_turn() && it.source != Signal::Launch);
            tab.owes_checkpoint |= next.state == State::TurnComplete || was_at_work && !next.is_mid_turn();
            self.append(&Event::StateChanged { tab: tab.key.clone(), state: next.state, at: next.at })?;
        }
        tab.activity = Some(next);
        Ok(())
    }
}

fn merge<K: Ord, V>(into: &mut BTreeMap<K, V>, changes: BTreeMap<K, Option<V>>) {
    for (key, change) in changes {
        match change {
            Some(value) => into.insert(key, value),
            None => into.remove(&key),
        };
    }
}
