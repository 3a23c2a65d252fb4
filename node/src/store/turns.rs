//! The conversations that tabs have held, and their completed turns.

use rove_runtime::prelude::*;

use super::{Store, Tx, serialize};
use crate::model::{TURNS_KEPT, TabConversation, Turn};

pub(crate) struct TurnFilter {
    pub task: Option<TaskId>,
    pub repo: Option<PathBuf>,
    /// Also matches other checkouts of `repo`.
    pub repo_id: Option<String>,
    pub since: i64,
    pub limit: u32,
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

impl Store {
    pub(crate) async fn conversation(&self, task: &TaskId, transcript: &Path) -> Result<Option<TabConversation>> {
        let key = (task.to_string(), bytes(transcript).to_vec());
        Ok(self.select("SELECT record FROM conversations WHERE task = ? AND transcript = ?", key).await?.pop())
    }

    pub(crate) async fn conversations(&self) -> Result<Vec<TabConversation>> {
        self.select("SELECT record FROM conversations", ()).await
    }

    /// Newest first.
    pub(crate) async fn turns(&self, filter: TurnFilter) -> Result<Vec<Turn>> {
        let query = "SELECT record FROM turns \
                     WHERE ended_at >= ?1 AND (?2 IS NULL OR task = ?2) AND (?3 IS NULL OR repo = ?3 OR repo_id = ?4) \
                     ORDER BY ended_at DESC, seq DESC LIMIT ?5";
        let TurnFilter { task, repo, repo_id, since, limit } = filter;
        let values = (since, task.map(|id| id.to_string()), repo.map(|repo| bytes(&repo).to_vec()), repo_id, limit);
        self.select(query, values).await
    }
}

impl Tx<'_> {
    /// Saves turns together with how far their transcript has been read.
    pub(crate) fn put_turns(&mut self, pinned: &TabConversation, turns: &[Turn]) -> Result<()> {
        let task = pinned.tab.task.as_str();
        if self.task(&pinned.tab.task).is_ok() {
            let row = (task, bytes(&pinned.transcript), serialize(pinned)?);
            self.sql.execute("REPLACE INTO conversations VALUES (?, ?, ?)", row)?;
        }
        for turn in turns {
            let row = (&turn.id, task, bytes(&turn.repo), &turn.repo_id, turn.ended_at, serialize(turn)?);
            self.sql.execute("INSERT OR IGNORE INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)?;
        }
        self.sql.execute("DELETE FROM turns WHERE seq <= (SELECT max(seq) FROM turns) - ?", [TURNS_KEPT as i64])?;
        Ok(())
    }
}
