//! The records of moves between machines, and the rule that a moving task does not change.

use rove_proto::ids::MoveId;
use rove_runtime::operations::{self, Operation};
use rove_runtime::prelude::*;
use rusqlite::Connection;

use super::{Store, Tx, records, serialize};
use crate::model::Task;

/// A year, since the other machine may be switched off for long before it hears how the move ended.
const ENDED_KEPT_MS: i64 = 365 * 24 * 60 * 60 * 1_000;

/// One node's record of a move. It is an open operation until the move has ended. A hub drives its steps.
pub(crate) trait MoveRecord: Operation + Clone {
    const SIDE: &'static str;

    fn has_ended(&self) -> bool;
}

impl Tx<'_> {
    /// The record of an ended move is kept only to answer repeated calls.
    pub(crate) fn put_move<R: MoveRecord>(&mut self, record: &R) -> Result<()> {
        self.set_open(record, !record.has_ended())?;
        if record.has_ended() {
            let now = time::now();
            let row = (record.key(), R::SIDE, now, serialize(record)?);
            self.sql.execute("REPLACE INTO ended_moves VALUES (?, ?, ?, ?)", row)?;
            self.sql.execute("DELETE FROM ended_moves WHERE ended_at < ?", [now - ENDED_KEPT_MS])?;
        }
        Ok(())
    }

    pub(super) fn refuse_if_moving(&self, id: &TaskId) -> Result<()> {
        self.task(id).map_or(Ok(()), |task| task.refuse_if_moving())
    }

    /// Changes a task even if it is moving. Leaves `updated_at` alone.
    pub(crate) fn amend_for_move(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) -> Result<()> {
        let mut task = Arc::unwrap_or_clone(self.task(id)?);
        change(&mut task);
        self.save_task(task).map(drop)
    }

    pub(crate) fn restore_reports(&mut self, task: &TaskId, reports: &HashMap<String, pb::TurnReport>) -> Result<()> {
        for (delivery, report) in reports {
            self.sql.execute("REPLACE INTO reports VALUES (?, ?, ?)", (delivery, task.as_str(), serialize(report)?))?;
        }
        Ok(())
    }
}

impl Store {
    pub(crate) async fn move_record<R: MoveRecord>(&self, id: &MoveId) -> Result<Option<R>> {
        let id = id.to_string();
        let find = move |sql: &mut Connection| match operations::find(sql, &id)? {
            None => Ok(records(sql, "SELECT record FROM ended_moves WHERE id = ? AND side = ?", (id, R::SIDE))?.pop()),
            open => Ok(open),
        };
        self.database.run(find).await
    }

    pub(crate) async fn save_move<R: MoveRecord>(&self, record: R) -> Result<()> {
        self.write(move |tx| tx.put_move(&record)).await
    }
}
