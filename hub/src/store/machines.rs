//! What the hub remembers of the machines: their last known tasks, which are drained, and who may write to whom.

use prost::Message;
use rove_proto::{Result, pb, rpc};
use rusqlite::Connection;

use super::{Store, column, unreadable};

fn decode_tasks(records: Vec<Vec<u8>>) -> Result<Vec<pb::Task>> {
    records.iter().map(|record| rpc::decode(record).map_err(unreadable)).collect()
}

impl Store {
    pub(crate) async fn active_task(&self) -> Result<Option<String>> {
        Ok(self.lookup::<Option<_>>("SELECT task FROM active_task", ()).await?.flatten())
    }

    pub(crate) async fn set_active_task(&self, task: Option<String>) -> Result<()> {
        self.execute("REPLACE INTO active_task VALUES (1, ?)", [task]).await
    }

    /// Mirrors are otherwise read in the background, where only the log would report damage.
    pub(super) async fn check_mirrors(&self) -> Result<()> {
        self.0.run(|sql| decode_tasks(column(sql, "SELECT record FROM mirror", [])?).map(drop)).await
    }

    pub(crate) async fn mirror(&self, machine: &str) -> Result<Vec<pb::Task>> {
        let machine = machine.to_owned();
        self.0.run(|sql| decode_tasks(column(sql, "SELECT record FROM mirror WHERE machine = ?", [machine])?)).await
    }

    pub(crate) async fn update_mirror(&self, machine: &str, changes: pb::TaskChanges) -> Result<()> {
        let machine = machine.to_owned();
        let write = move |tx: &Connection| {
            if changes.complete {
                tx.execute("DELETE FROM mirror WHERE machine = ?", [&machine])?;
            }
            for task in &changes.tasks {
                let row = (&machine, &task.id, task.encode_to_vec());
                tx.prepare_cached("REPLACE INTO mirror VALUES (?, ?, ?)")?.execute(row)?;
            }
            for task in &changes.removed {
                tx.execute("DELETE FROM mirror WHERE machine = ? AND task = ?", [&machine, task])?;
            }
            Ok(())
        };
        self.transact(write).await
    }

    pub(crate) async fn drained(&self) -> Result<Vec<String>> {
        self.0.run(|sql| column(sql, "SELECT machine FROM drained", [])).await
    }

    pub(crate) async fn set_drained(&self, machine: &str, drained: bool) -> Result<()> {
        let change = if drained { "REPLACE INTO drained VALUES (?)" } else { "DELETE FROM drained WHERE machine = ?" };
        self.execute(change, [machine.to_owned()]).await
    }

    /// Records that a tab has given work to a node, which may therefore send messages to that tab.
    pub(crate) async fn record_dispatch(&self, from: &pb::Address, node: &str) -> Result<()> {
        let row = [&from.task_id, &from.tab_id, node].map(str::to_owned);
        self.execute("INSERT OR IGNORE INTO dispatches VALUES (?, ?, ?)", row).await
    }

    pub(crate) async fn has_dispatched(&self, from: &pb::Address, node: &str) -> Result<bool> {
        let row = [&from.task_id, &from.tab_id, node].map(str::to_owned);
        Ok(self.lookup("SELECT 1 FROM dispatches WHERE task = ? AND tab = ? AND node = ?", row).await? == Some(true))
    }

    pub(crate) async fn forget_dispatches(&self, task: &str) -> Result<()> {
        self.execute("DELETE FROM dispatches WHERE task = ?", [task.to_owned()]).await
    }
}
