//! Delegations, and the events of each.

use rove_runtime::prelude::*;

use super::{OpenDelegation, Store, Tx, records, rows, serialize};
use crate::model::delegation::Delegation;

const KEPT_MS: i64 = 90 * 24 * 3_600_000;
/// A child can cause any number of events, so the oldest are dropped.
const EVENTS_KEPT: i64 = 2_000;

const FIND: &str = "SELECT record FROM delegations WHERE task = ?";

impl Tx<'_> {
    /// Stores a delegation, and returns whether it is new. Delegations that were archived long ago are dropped.
    pub(crate) fn begin_delegation(&mut self, delegation: Delegation) -> Result<bool> {
        if records::<Delegation>(&self.sql, FIND, [delegation.task.as_str()])?.pop().is_some() {
            return Ok(false);
        }
        let long_ago = [time::now() - KEPT_MS];
        let old_events =
            "DELETE FROM delegation_events WHERE task IN (SELECT task FROM delegations WHERE archived_at < ?)";
        self.sql.execute(old_events, long_ago)?;
        self.sql.execute("DELETE FROM delegations WHERE archived_at < ?", long_ago)?;
        self.sql.execute("INSERT INTO delegations VALUES (?, NULL, '', NULL)", [delegation.task.as_str()])?;
        self.save_delegation(delegation).map(|()| true)
    }

    pub(crate) fn delegation(&self, task: &TaskId) -> Result<Delegation> {
        records(&self.sql, FIND, [task.as_str()])?.pop().ok_or_else(|| Error::task_not_found(task))
    }

    fn save_delegation(&mut self, mut delegation: Delegation) -> Result<()> {
        let (news, task) = (std::mem::take(&mut delegation.news), delegation.task.as_str());
        let row = (serialize(&delegation)?, delegation.archived_at, task);
        self.sql.execute("UPDATE delegations SET record = ?, archived_at = ? WHERE task = ?", row)?;
        self.set_open(&OpenDelegation { task: delegation.task.clone() }, delegation.archived_at.is_none())?;
        for (kind, message) in news {
            let last = "SELECT ifnull(max(seq), 0) FROM delegation_events WHERE task = ?";
            let seq = self.sql.query_row(last, [task], |row| row.get::<_, i64>(0))? + 1;
            let row = (task, seq, time::now(), variant_name(kind), message);
            self.sql.execute("INSERT INTO delegation_events VALUES (?, ?, ?, ?, ?)", row)?;
            self.sql.execute("DELETE FROM delegation_events WHERE task = ? AND seq <= ?", (task, seq - EVENTS_KEPT))?;
        }
        Ok(())
    }

    pub(crate) fn keep_patch(&mut self, task: &TaskId, patch: Option<String>) -> Result<()> {
        Ok(self.sql.execute("UPDATE delegations SET patch = ? WHERE task = ?", (patch, task.as_str())).map(drop)?)
    }
}

impl Store {
    pub(crate) async fn delegation(&self, task: &TaskId) -> Result<Option<Delegation>> {
        Ok(self.select(FIND, [task.to_string()]).await?.pop())
    }

    /// If `change` fails, nothing is changed.
    pub(crate) async fn change_delegation<T: Send + 'static>(
        &self,
        task: &TaskId,
        change: impl FnOnce(&mut Delegation, &mut Tx<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let task = task.clone();
        let write = move |tx: &mut Tx<'_>| {
            let mut delegation = tx.delegation(&task)?;
            let outcome = change(&mut delegation, tx)?;
            tx.save_delegation(delegation).map(|()| outcome)
        };
        self.write(write).await
    }

    /// The reply that is kept for a retry of the `consult` with this id.
    pub(crate) async fn consult_reply(&self, request: &RequestId) -> Result<Option<pb::ConsultReply>> {
        Ok(self.reply(request.clone()).await?.and_then(|reply| rpc::decode(&reply).ok()))
    }

    pub(crate) async fn patch(&self, task: &TaskId) -> Result<Option<String>> {
        let task = task.to_string();
        let query = "SELECT patch FROM delegations WHERE task = ?";
        self.database.run(move |connection| Ok(connection.query_row(query, [task], |row| row.get(0))?)).await
    }

    /// The events from number `from` on. That event is included, so that a caller can tell whether it exists.
    pub(crate) async fn delegation_events(&self, task: &TaskId, from: u64) -> Result<Vec<pb::DelegationEvent>> {
        let query = "SELECT seq, at, type, message FROM delegation_events WHERE task = ? AND seq >= ? ORDER BY seq";
        let key = (task.to_string(), from.cast_signed());
        let event = |(seq, at, r#type, message): (i64, i64, String, String)| pb::DelegationEvent {
            seq: seq.cast_unsigned(),
            at: time::iso(at),
            r#type,
            message,
        };
        self.database.run(move |sql| Ok(rows(sql, query, key)?.into_iter().map(event).collect())).await
    }
}
