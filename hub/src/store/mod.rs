//! What belongs to no node: the active task, the mirror, where each change was sent, and who may write to whom.

mod members;
pub(crate) mod oauth;
mod reservations;

use prost::Message;
use rove_proto::ids::{MoveId, RequestId};
use rove_proto::store_error::damaged;
use rove_proto::{Error, Result, pb, rpc, time};
use rove_runtime::Home;
use rove_runtime::database::{Database, REQUEST_RETENTION_MS};
use rusqlite::OptionalExtension;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::oauth::{Client, CodeTerms, Grant, TokenKind};
use crate::features::landing::pending_cleanup;
use crate::features::moving::Move;
use crate::features::remote_workspace::pending_worktree;
pub(crate) use reservations::{Books, Purchase, Reservation, SentQuestion};

const MIGRATIONS: [&str; 6] = [
    include_str!("001.sql"),
    include_str!("002.sql"),
    include_str!("003.sql"),
    include_str!("004.sql"),
    include_str!("005.sql"),
    include_str!("006.sql"),
];

pub(crate) struct Store(Database);

fn unreadable(cause: impl std::fmt::Display) -> Error {
    damaged(format!("a record cannot be read: {cause}"))
}

/// Of a query whose first column is JSON.
fn records<T: DeserializeOwned>(sql: &rusqlite::Connection, query: &str, key: impl rusqlite::Params) -> Result<Vec<T>> {
    let mut statement = sql.prepare_cached(query)?;
    let records = statement.query_map(key, |row| row.get::<_, String>(0))?;
    records.map(|record| serde_json::from_str(&record?).map_err(unreadable)).collect()
}

impl Store {
    pub(crate) async fn open(home: &Home) -> Result<Self> {
        let store = Self(Database::open(home.state("hub.db"), &MIGRATIONS).await?);
        // These are otherwise read in the background, where only the log would tell of damage.
        store.moves().await?;
        let read = |sql: &mut rusqlite::Connection| {
            let mut statement = sql.prepare("SELECT record FROM mirror")?;
            let mut records = statement.query_map([], |row| row.get::<_, Vec<u8>>(0))?;
            records.try_for_each(|record| rpc::decode::<pb::Task>(&record?).map(drop).map_err(unreadable))
        };
        store.0.run(read).await.map(|()| store)
    }

    pub(crate) async fn settle(&self) {
        self.0.settle().await;
    }

    pub(crate) async fn active_task(&self) -> Result<Option<String>> {
        let query = "SELECT task FROM active_task";
        self.0.run(move |sql| Ok(sql.query_row(query, [], |row| row.get(0)).optional()?.flatten())).await
    }

    pub(crate) async fn set_active_task(&self, task: Option<String>) -> Result<()> {
        self.0.run(|sql| Ok(sql.execute("REPLACE INTO active_task VALUES (1, ?)", [task]).map(drop)?)).await
    }

    pub(crate) async fn mirror(&self, machine: &str) -> Result<Vec<pb::Task>> {
        let machine = machine.to_owned();
        let read = |sql: &mut rusqlite::Connection| {
            let mut statement = sql.prepare("SELECT record FROM mirror WHERE machine = ?")?;
            let records = statement.query_map([machine], |row| row.get::<_, Vec<u8>>(0))?;
            records.map(|record| rpc::decode(&record?).map_err(unreadable)).collect()
        };
        self.0.run(read).await
    }

    pub(crate) async fn update_mirror(&self, machine: &str, changes: pb::TaskChanges) -> Result<()> {
        let machine = machine.to_owned();
        let write = move |sql: &mut rusqlite::Connection| {
            let tx = sql.transaction()?;
            if changes.complete {
                tx.execute("DELETE FROM mirror WHERE machine = ?", [&machine])?;
            }
            for task in &changes.tasks {
                tx.prepare_cached("REPLACE INTO mirror VALUES (?, ?, ?)")?.execute((
                    &machine,
                    &task.id,
                    task.encode_to_vec(),
                ))?;
            }
            for task in &changes.removed {
                tx.execute("DELETE FROM mirror WHERE machine = ? AND task = ?", [&machine, task])?;
            }
            Ok(tx.commit()?)
        };
        self.0.run(write).await
    }

    pub(crate) async fn drained(&self) -> Result<Vec<String>> {
        let read = |sql: &mut rusqlite::Connection| {
            Ok(sql
                .prepare_cached("SELECT machine FROM drained")?
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        };
        self.0.run(read).await
    }

    pub(crate) async fn set_drained(&self, machine: &str, drained: bool) -> Result<()> {
        let machine = machine.to_owned();
        let change = if drained { "REPLACE INTO drained VALUES (?)" } else { "DELETE FROM drained WHERE machine = ?" };
        self.0.run(move |sql| Ok(sql.execute(change, [machine]).map(drop)?)).await
    }

    /// Oldest first.
    pub(crate) async fn moves(&self) -> Result<Vec<Move>> {
        self.0.run(|sql| records(sql, "SELECT record FROM moves ORDER BY rowid", [])).await
    }

    pub(crate) async fn note_move(&self, plan: &Move) -> Result<()> {
        let row = [plan.id.to_string(), serde_json::json!(plan).to_string()];
        self.0.run(|sql| Ok(sql.execute("INSERT OR IGNORE INTO moves VALUES (?, ?)", row).map(drop)?)).await
    }

    pub(crate) async fn forget_move(&self, id: &MoveId) -> Result<()> {
        let id = id.to_string();
        self.0.run(|sql| Ok(sql.execute("DELETE FROM moves WHERE id = ?", [id]).map(drop)?)).await
    }

    /// The plan that the request already has. If it has none, `wanted` becomes that.
    pub(crate) async fn plan(
        &self,
        id: &RequestId,
        fingerprint: &[u8],
        wanted: Option<Value>,
    ) -> Result<Option<Value>> {
        let (id, fingerprint, wanted) = (id.clone(), fingerprint.to_vec(), wanted.map(|plan| plan.to_string()));
        let place = move |sql: &mut rusqlite::Connection| {
            let tx = sql.transaction()?;
            let query = "SELECT fingerprint, record FROM placements WHERE request = ?";
            match (tx.query_row(query, [id.as_str()], |row| <(Vec<u8>, String)>::try_from(row)).optional()?, wanted) {
                (Some((earlier, _)), _) if earlier != fingerprint => Err(rpc::idempotency_conflict(&id)),
                (Some((_, record)), _) => serde_json::from_str(&record).map_err(unreadable),
                (None, None) => Ok(None),
                (None, Some(record)) => {
                    tx.execute(
                        "DELETE FROM placements WHERE at < ? AND request NOT GLOB ? || '*' AND request NOT GLOB ? || '*'",
                        (time::now() - REQUEST_RETENTION_MS, pending_worktree::KEY_PREFIX, pending_cleanup::KEY_PREFIX),
                    )?;
                    tx.execute(
                        "INSERT INTO placements VALUES (?, ?, ?, ?)",
                        (id.as_str(), fingerprint, time::now(), record),
                    )?;
                    Ok(tx.commit().map(|()| None)?)
                }
            }
        };
        self.0.run(place).await
    }

    /// The plans whose keys begin with `prefix`, as JSON.
    pub(crate) async fn plans_under(&self, prefix: &'static str) -> Result<Vec<String>> {
        let read = move |sql: &mut rusqlite::Connection| {
            let mut statement = sql.prepare("SELECT record FROM placements WHERE request GLOB ? || '*'")?;
            Ok(statement.query_map([prefix], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        self.0.run(read).await
    }

    pub(crate) async fn forget_plan(&self, id: &RequestId) -> Result<()> {
        let id = id.to_string();
        self.0.run(|sql| Ok(sql.execute("DELETE FROM placements WHERE request = ?", [id]).map(drop)?)).await
    }

    pub(crate) async fn record_dispatch(&self, from: &pb::Address, node: &str) -> Result<()> {
        let row = [&from.task_id, &from.tab_id, node].map(str::to_owned);
        self.0.run(|sql| Ok(sql.execute("INSERT OR IGNORE INTO dispatches VALUES (?, ?, ?)", row).map(drop)?)).await
    }

    pub(crate) async fn has_dispatched(&self, from: &pb::Address, node: &str) -> Result<bool> {
        let row = [&from.task_id, &from.tab_id, node].map(str::to_owned);
        let query = "SELECT 1 FROM dispatches WHERE task = ? AND tab = ? AND node = ?";
        self.0.run(move |sql| Ok(sql.prepare_cached(query)?.exists(row)?)).await
    }

    pub(crate) async fn forget_dispatches(&self, task: &str) -> Result<()> {
        let task = task.to_owned();
        self.0.run(|sql| Ok(sql.execute("DELETE FROM dispatches WHERE task = ?", [task]).map(drop)?)).await
    }
}
