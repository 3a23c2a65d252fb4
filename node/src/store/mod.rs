//! The node's state. SQLite holds it, and a copy of the tasks, tabs, notes and routines is kept in memory for reading.

mod delegations;
mod events;
mod full_disk;
mod imports;
mod issues;
pub(crate) mod memory;
mod moves;
mod notes;
mod offline;
mod operations;
mod plugin_events;
mod prompts;
mod queues;
pub(crate) mod recently_deleted;
mod renaming;
mod reports;
mod requests;
mod routines;
#[cfg(test)]
mod tests;
mod turns;
mod tx;

use std::sync::OnceLock;

use parking_lot::RwLock;
use rove_engines::Run;
use rove_proto::ids::{GroupId, NodeId, RoutineId};
use rove_proto::store_error::damaged;
use rove_runtime::database::Database;
use rove_runtime::prelude::*;
use rusqlite::{Connection, Params, Row};
use tokio::sync::watch;

pub(crate) use self::events::{EventPage, LoggedEvent};
pub(crate) use self::full_disk::refuse_on_full_disk;
use self::memory::Memory;
pub(crate) use self::moves::MoveRecord;
pub(crate) use self::offline::stored_tasks;
pub(crate) use self::operations::{OpenCheckpoint, OpenDelegation, OpenDeletion, OpenRemoval, OpenRun};
pub(crate) use self::requests::{Request, RequestPlan, Requested, RetryNote};
pub(crate) use self::turns::TurnFilter;
pub(crate) use self::tx::Tx;
use crate::model::landing_queue::Entry;
use crate::model::supervision::Supervision;
use crate::model::{Note, Routine, Tab, TabKey, Task};

const MIGRATIONS: [&str; 10] = [
    include_str!("migrations/001.sql"),
    include_str!("migrations/002.sql"),
    include_str!("migrations/003.sql"),
    include_str!("migrations/004.sql"),
    include_str!("migrations/005.sql"),
    include_str!("migrations/006.sql"),
    include_str!("migrations/007.sql"),
    include_str!("migrations/008.sql"),
    include_str!("migrations/009.sql"),
    include_str!("migrations/010.sql"),
];

/// How a higher layer learns what happens to tasks.
pub(crate) trait Subscriber: Sync {
    /// Runs at the end of each transaction. What it writes is committed with the transaction.
    fn before_commit(&self, tx: &Tx<'_>) -> Result<()>;

    /// Receives an event that is not a change to a task or a tab.
    fn hear(&self, event: &str, task: Option<&TaskId>, detail: Value);
}

/// Changes a record in a transaction. It is `Clone` because a write is tried again on a full disk.
pub(crate) trait Change<R, T = ()>: FnOnce(&mut R) -> T + Clone + Send + 'static {}

impl<R, T, F: FnOnce(&mut R) -> T + Clone + Send + 'static> Change<R, T> for F {}

pub(crate) struct Store {
    database: Database,
    cache: Arc<RwLock<Cache>>,
    committed: watch::Sender<()>,
    subscriber: OnceLock<&'static dyn Subscriber>,
    node_id: NodeId,
    pub memory: Memory,
}

/// The tasks and tabs as of event `seq`.
#[derive(Default)]
pub(crate) struct Cache {
    pub seq: u64,
    /// Each note with its id, newest first.
    pub notes: Vec<(u64, Note)>,
    pub routines: BTreeMap<RoutineId, Arc<Routine>>,
    /// The entries of all landing queues.
    pub entries: BTreeMap<TaskId, Arc<Entry>>,
    /// No waiting task may start.
    pub is_paused: bool,
    tasks: BTreeMap<TaskId, Arc<Task>>,
    tabs: BTreeMap<TabKey, Tab>,
}

impl Cache {
    /// Oldest first.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.tasks.values()
    }

    pub(crate) fn task(&self, id: &str) -> Option<&Arc<Task>> {
        self.tasks.get(id)
    }

    pub(crate) fn all_tabs(&self) -> impl Iterator<Item = &Tab> {
        self.tabs.values()
    }

    pub(crate) fn tabs(&self, task: &TaskId) -> impl Iterator<Item = &Tab> {
        let first = TabKey { task: task.clone(), tab: "".into() };
        self.tabs.range(first..).map(|(_, tab)| tab).take_while(move |tab| tab.key.task == *task)
    }
}

impl Store {
    pub(crate) async fn open(home: &Home) -> Result<Self> {
        Self::over(Database::open(home.state("node.db"), &MIGRATIONS).await?).await
    }

    #[cfg(test)]
    pub(crate) async fn in_memory() -> Self {
        Self::over(Database::in_memory(&MIGRATIONS).unwrap()).await.unwrap()
    }

    async fn over(database: Database) -> Result<Self> {
        let (node_id, cache) = database.run(|connection| load(connection)).await?;
        let cache = Arc::new(RwLock::new(cache));
        let committed = watch::Sender::new(());
        Ok(Self { database, cache, committed, subscriber: OnceLock::new(), node_id, memory: Memory::default() })
    }

    /// Sets the one subscriber. Later calls are ignored.
    pub(crate) fn subscribe(&self, subscriber: &'static dyn Subscriber) {
        self.subscriber.get_or_init(|| subscriber);
    }

    pub(crate) fn announce(&self, event: &str, task: Option<&TaskId>, detail: Value) {
        if let Some(subscriber) = self.subscriber.get() {
            subscriber.hear(event, task, detail);
        }
    }

    pub(crate) async fn settle(&self) {
        self.database.settle().await;
    }

    pub(crate) fn node_id(&self) -> &NodeId {
        &self.node_id
    }

    /// Reads several things as of one moment.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.read())
    }

    pub(crate) fn task(&self, id: &str) -> Result<Arc<Task>> {
        self.read(|cache| cache.task(id).cloned()).ok_or_else(|| Error::task_not_found(id))
    }

    pub(crate) fn tasks(&self) -> Vec<Arc<Task>> {
        self.read(|cache| cache.tasks().cloned().collect())
    }

    /// The task that a delivery, a gate or a queued prompt belongs to.
    pub(crate) fn holder(&self, handle: &str) -> Option<Arc<Task>> {
        let has_handle = |task: &&Arc<Task>| task.supervision.handles().iter().any(|own| own == handle);
        self.read(|cache| cache.tasks().find(has_handle).cloned())
    }

    /// The attempts of a round. A round with none does not exist.
    pub(crate) fn group(&self, id: &str) -> Result<Vec<Arc<Task>>> {
        let mut members = self.tasks();
        members.retain(|task| task.group.as_ref().map(GroupId::as_str) == Some(id));
        if members.is_empty() { Err(Error::group_not_found(id)) } else { Ok(members) }
    }

    pub(crate) fn tab(&self, key: &TabKey) -> Option<Tab> {
        self.read(|cache| cache.tabs.get(key).cloned())
    }

    pub(crate) fn tabs(&self, task: &TaskId) -> Vec<Tab> {
        self.read(|cache| cache.tabs(task).cloned().collect())
    }

    /// Makes a change, with its events, in one transaction. An error undoes all of it.
    ///
    /// On a full disk it may be tried several times.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Tx<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (cache, committed) = (self.cache.clone(), self.committed.clone());
        let subscriber = self.subscriber.get().copied();
        let write = move |connection: &mut Connection| {
            let mut tx = Tx::begin(connection, &cache)?;
            let outcome = change(&mut tx)?;
            if let Some(subscriber) = subscriber {
                subscriber.before_commit(&tx)?;
            }
            tx.commit()?;
            committed.send_replace(());
            Ok(outcome)
        };
        full_disk::persist(move || self.database.run(write.clone())).await
    }

    pub(crate) async fn update_task(&self, id: &TaskId, change: impl Change<Task>) -> Result<Arc<Task>> {
        let id = id.clone();
        self.write(move |tx| tx.update_task(&id, change)).await
    }

    pub(crate) async fn supervise<T: Send + 'static>(
        &self,
        id: &TaskId,
        change: impl Change<Supervision, T>,
    ) -> Result<T> {
        let id = id.clone();
        self.write(move |tx| tx.supervise(&id, change)).await
    }

    /// Does nothing if the tab is gone.
    pub(crate) async fn update_tab(&self, key: &TabKey, change: impl Change<Tab>) -> Result<()> {
        let key = key.clone();
        let update = move |tx: &mut Tx<'_>| {
            let Some(mut tab) = tx.tab(&key) else { return Ok(()) };
            change(&mut tab);
            tx.put_tab(tab)
        };
        self.write(update).await
    }

    /// Changes the tab's latest run, if it has one.
    pub(crate) async fn update_run(&self, key: &TabKey, change: impl Change<Run>) -> Result<()> {
        self.update_tab(key, |tab| tab.run.as_mut().map_or((), change)).await
    }

    /// Runs a query whose one column is a JSON record.
    async fn select<T: DeserializeOwned + Send + 'static>(
        &self,
        query: &'static str,
        parameters: impl Params + Send + 'static,
    ) -> Result<Vec<T>> {
        self.database.run(move |connection| records(connection, query, parameters)).await
    }

    /// A receiver that is notified after each transaction.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    /// Waits until the tab passes `test`, or is gone.
    pub(crate) async fn until(&self, key: &TabKey, test: impl Fn(&Tab) -> bool) -> Option<Tab> {
        let mut changes = self.changes();
        loop {
            let tab = self.tab(key)?;
            if test(&tab) {
                return Some(tab);
            }
            changes.changed().await.ok()?;
        }
    }
}

fn load(connection: &Connection) -> Result<(NodeId, Cache)> {
    connection.execute("INSERT INTO node SELECT ? WHERE NOT EXISTS (SELECT 1 FROM node)", [ids::fresh::<String>()])?;
    let node_id: String = connection.query_row("SELECT id FROM node", [], |row| row.get(0))?;
    let tasks: Vec<Task> = records(connection, "SELECT record FROM tasks", [])?;
    let tabs: Vec<Tab> = records(connection, "SELECT record FROM tabs", [])?;
    let seq: i64 = connection.query_row("SELECT ifnull(max(seq), 0) FROM events", [], |row| row.get(0))?;
    let cache = Cache {
        seq: seq.cast_unsigned(),
        notes: notes::load(connection)?,
        routines: routines::load(connection)?,
        entries: queues::load_entries(connection)?,
        is_paused: queues::load_pause(connection)?,
        tasks: tasks.into_iter().map(|task| (task.id.clone(), Arc::new(task))).collect(),
        tabs: tabs.into_iter().map(|tab| (tab.key.clone(), tab)).collect(),
    };
    Ok((node_id.into(), cache))
}

/// Runs a query whose one column is a JSON record.
fn records<T: DeserializeOwned>(connection: &Connection, query: &str, parameters: impl Params) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(query)?;
    let rows = statement.query_map(parameters, |row| row.get::<_, String>(0))?;
    rows.map(|record| parse(&record?)).collect()
}

/// Runs a query whose columns are a sequence number and a JSON record.
fn numbered<T: DeserializeOwned>(sql: &Connection, query: &str, parameters: impl Params) -> Result<Vec<(u64, T)>> {
    let rows: Vec<(i64, String)> = rows(sql, query, parameters)?;
    rows.into_iter().map(|(seq, record)| Ok((seq.cast_unsigned(), parse(&record)?))).collect()
}

/// Runs a query, and returns each row as a tuple.
fn rows<T>(sql: &Connection, query: &str, parameters: impl Params) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    Ok(sql.prepare_cached(query)?.query_map(parameters, |row| T::try_from(row))?.collect::<Result<_, _>>()?)
}

fn parse<T: DeserializeOwned>(record: &str) -> Result<T> {
    serde_json::from_str(record).map_err(|cause| damaged(format!("a record cannot be read: {cause}")))
}

fn serialize(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).describe("store a record")
}
