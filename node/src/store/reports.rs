//! The text of reports, which is too large to keep in a task's record.

use rove_runtime::prelude::*;

use super::{Store, Tx, parse, rows, serialize};

impl Tx<'_> {
    /// Stores a report, and drops the reports of deliveries that the task's record no longer has.
    pub(crate) fn file_report(&mut self, task: &TaskId, delivery: &str, report: &pb::TurnReport) -> Result<()> {
        let kept = self.supervise(task, |supervision| {
            supervision.deliveries.report(delivery);
            supervision.handles()
        })?;
        self.sql.execute("REPLACE INTO reports VALUES (?, ?, ?)", (delivery, task.as_str(), serialize(report)?))?;
        let prune = "DELETE FROM reports WHERE task = ? AND delivery NOT IN (SELECT value FROM json_each(?))";
        self.sql.execute(prune, (task.as_str(), serialize(&kept)?))?;
        Ok(())
    }
}

impl Store {
    /// The task's reports, by the id of their delivery.
    pub(crate) async fn reports(&self, task: &TaskId) -> Result<HashMap<String, pb::TurnReport>> {
        let task = task.to_string();
        let read = move |sql: &mut rusqlite::Connection| {
            let rows: Vec<(String, String)> = rows(sql, "SELECT delivery, record FROM reports WHERE task = ?", [task])?;
            rows.into_iter().map(|(delivery, record)| Ok((delivery, parse(&record)?))).collect()
        };
        self.database.run(read).await
    }
}
