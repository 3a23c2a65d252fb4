//! Each repository's backlog of issues, stored under the repository's path.

use rove_proto::pb::{Backlog, Issue};
use rove_runtime::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use super::{Store, Tx, records, rows, serialize};
use crate::model::Event;

fn next_id(connection: &Connection, repo: &str) -> Result<Option<u32>> {
    Ok(connection.query_row("SELECT next_id FROM backlogs WHERE repo = ?", [repo], |row| row.get(0)).optional()?)
}

impl Tx<'_> {
    pub(crate) fn issue(&self, repo: &str, id: u32) -> Result<Issue> {
        records(&self.sql, "SELECT record FROM issues WHERE repo = ? AND id = ?", (repo, id))?.pop().ok_or_else(|| {
            let message = format!("the backlog of {repo} has no issue {id}");
            Error::new(Code::IssueNotFound, message).next(["api", "issue-list", "--repo", repo])
        })
    }

    pub(crate) fn next_issue_id(&self, repo: &str) -> Result<u32> {
        Ok(next_id(&self.sql, repo)?.unwrap_or(1))
    }

    /// No number below `next` is given out again.
    pub(crate) fn reserve_issue_ids(&mut self, repo: &str, next: u32) -> Result<()> {
        let raise = "INSERT INTO backlogs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET next_id = max(next_id, ?2)";
        Ok(self.sql.execute(raise, (repo, next)).map(drop)?)
    }

    pub(crate) fn put_issue(&mut self, repo: &str, issue: &Issue) -> Result<()> {
        self.reserve_issue_ids(repo, issue.id.saturating_add(1))?;
        let row = (repo, issue.id, &issue.task_id, serialize(issue)?);
        self.sql.execute("REPLACE INTO issues VALUES (?, ?, ?, ?)", row)?;
        self.append(&Event::IssuesChanged { repo: repo.to_owned() })
    }

    pub(crate) fn remove_issue(&mut self, repo: &str, id: u32) -> Result<()> {
        self.sql.execute("DELETE FROM issues WHERE repo = ? AND id = ?", (repo, id))?;
        self.append(&Event::IssuesChanged { repo: repo.to_owned() })
    }

    pub(crate) fn unlink_issues(&mut self, task: &TaskId) -> Result<()> {
        let query = "SELECT repo, id FROM issues WHERE task = ?";
        for (repo, id) in rows::<(String, u32)>(&self.sql, query, [task.as_str()])? {
            self.put_issue(&repo, &Issue { task_id: None, ..self.issue(&repo, id)? })?;
        }
        Ok(())
    }
}

impl Store {
    pub(crate) async fn backlog(&self, repo: String) -> Result<Backlog> {
        let read = move |connection: &mut Connection| {
            let issues = records(connection, "SELECT record FROM issues WHERE repo = ? ORDER BY id DESC", [&repo])?;
            let next = next_id(connection, &repo)?;
            let (exists, next_id) = (next.is_some(), next.unwrap_or(1));
            Ok(Backlog { repo_root: repo, exists, next_id, issues, ..Default::default() })
        };
        self.database.run(read).await
    }

    pub(crate) async fn repos_with_backlogs(&self) -> Result<Vec<String>> {
        self.select("SELECT json_quote(repo) FROM backlogs", ()).await
    }
}
