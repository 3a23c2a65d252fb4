//! The team's members, their encrypted credentials, and their tasks.

use rove_runtime::operations::{self, Operation};
use rove_runtime::prelude::*;
use rusqlite::Connection;

use super::{Account, Store, records};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub account: Account,
    /// The name at the time of signing in. A name can pass to someone else, so it is only for display.
    pub login: String,
}

/// A member's delegated task. The hub acts on GitHub by this record, and not by what a node claims.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MemberTask {
    pub id: TaskId,
    pub member: Member,
    pub at: i64,
    pub title: String,
    pub model: String,
    /// `OWNER/NAME` on GitHub.
    pub repo: String,
    pub branch: String,
    pub base_branch: String,
    pub machine: String,
    pub copy: pb::MembersRepo,
    /// Where that copy is on the task's machine.
    pub path: String,
}

/// Open while a member's task may still need something done on GitHub.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GithubRelay {
    pub task: TaskId,
}

impl Operation for GithubRelay {
    const KIND: &'static str = "github-relay";

    fn key(&self) -> String {
        self.task.to_string()
    }
}

impl Store {
    pub(crate) async fn credentials(&self, account: Account) -> Result<Option<Vec<u8>>> {
        self.lookup("SELECT sealed FROM credentials WHERE account = ?", [account.0]).await
    }

    pub(crate) async fn save_credentials(&self, account: Account, sealed: Vec<u8>) -> Result<()> {
        self.execute("REPLACE INTO credentials VALUES (?, ?)", (account.0, sealed)).await
    }

    /// Also opens the task's [`GithubRelay`].
    pub(crate) async fn save_member_task(&self, task: MemberTask) -> Result<()> {
        let save = move |tx: &Connection| {
            tx.execute("REPLACE INTO members_tasks VALUES (?, ?)", (task.id.as_str(), json!(task).to_string()))?;
            operations::save(tx, &GithubRelay { task: task.id })
        };
        self.transact(save).await
    }

    pub(crate) async fn forget_member_task(&self, task: &TaskId) -> Result<()> {
        self.execute("DELETE FROM members_tasks WHERE task = ?", [task.to_string()]).await
    }

    pub(crate) async fn member_task(&self, task: &str) -> Result<Option<MemberTask>> {
        let task = task.to_owned();
        self.0.run(|sql| Ok(records(sql, "SELECT record FROM members_tasks WHERE task = ?", [task])?.pop())).await
    }

    /// The newest tasks first, each with what it has spent.
    pub(crate) async fn latest_member_tasks(&self, most: u32) -> Result<Vec<(MemberTask, u64)>> {
        let query = "SELECT json_array(json(record), spent) FROM members_tasks JOIN reservations USING (task) \
                     ORDER BY task DESC LIMIT ?";
        self.0.run(move |sql| records(sql, query, [most])).await
    }
}
