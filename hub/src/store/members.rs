//! Team members' encrypted credentials, and which tasks are theirs.

use rove_proto::Result;
use rove_proto::ids::TaskId;
use rusqlite::OptionalExtension;
use serde_json::json;

use super::{Store, records};
use crate::features::delegation::budget::Account;
use crate::features::team::MembersTask;

impl Store {
    pub(crate) async fn credentials(&self, Account(account): Account) -> Result<Option<Vec<u8>>> {
        let query = "SELECT sealed FROM credentials WHERE account = ?";
        self.0.run(move |sql| Ok(sql.prepare_cached(query)?.query_row([account], |row| row.get(0)).optional()?)).await
    }

    pub(crate) async fn keep_credentials(&self, Account(account): Account, sealed: Vec<u8>) -> Result<()> {
        self.0
            .run(move |sql| Ok(sql.execute("REPLACE INTO credentials VALUES (?, ?)", (account, sealed)).map(drop)?))
            .await
    }

    pub(crate) async fn note_members_task(&self, task: &MembersTask) -> Result<()> {
        let row = [task.id.to_string(), json!(task).to_string()];
        self.0.run(|sql| Ok(sql.execute("REPLACE INTO members_tasks VALUES (?, 0, ?)", row).map(drop)?)).await
    }

    pub(crate) async fn forget_members_task(&self, task: &TaskId) -> Result<()> {
        let task = task.to_string();
        self.0.run(|sql| Ok(sql.execute("DELETE FROM members_tasks WHERE task = ?", [task]).map(drop)?)).await
    }

    /// It needs no more favours.
    pub(crate) async fn finish_members_task(&self, task: &TaskId) -> Result<()> {
        let (change, task) = ("UPDATE members_tasks SET is_finished = 1 WHERE task = ?", task.to_string());
        self.0.run(move |sql| Ok(sql.execute(change, [task]).map(drop)?)).await
    }

    pub(crate) async fn members_task(&self, task: &str) -> Result<Option<MembersTask>> {
        let task = task.to_owned();
        self.0.run(|sql| Ok(records(sql, "SELECT record FROM members_tasks WHERE task = ?", [task])?.pop())).await
    }

    pub(crate) async fn unfinished_members_tasks(&self) -> Result<Vec<MembersTask>> {
        self.0.run(|sql| records(sql, "SELECT record FROM members_tasks WHERE NOT is_finished", [])).await
    }

    /// Newest first, each with what the ledger says that it has spent.
    pub(crate) async fn latest_members_tasks(&self, most: u32) -> Result<Vec<(MembersTask, u64)>> {
        let query = "SELECT json_array(json(record), spent) FROM members_tasks JOIN reservations USING (task) \
                     ORDER BY task DESC LIMIT ?";
        self.0.run(move |sql| records(sql, query, [most])).await
    }
}
