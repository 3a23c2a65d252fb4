//! Routines, their runs, and the webhook requests that they have accepted.

use rove_proto::ids::RoutineId;
use rove_proto::pb::{RunResponse, RunStatus, TurnReport};
use rove_runtime::prelude::*;
use rusqlite::Connection;

use super::{OpenRun, Store, Tx, records, serialize};
use crate::model::{Event, Routine, RoutineRun, WebhookEvent};

const RUNS_KEPT: u32 = 100;
/// Keys are dropped by count and not by age, since a signature never expires. A request has up to two keys.
const WEBHOOK_KEYS_KEPT: u32 = 20_000;

pub(super) fn load(connection: &Connection) -> Result<BTreeMap<RoutineId, Arc<Routine>>> {
    let all: Vec<Routine> = records(connection, "SELECT record FROM routines", [])?;
    Ok(all.into_iter().map(|routine| (routine.id.clone(), Arc::new(routine))).collect())
}

fn not_found(id: &str) -> Error {
    Error::new(Code::RoutineNotFound, format!("automation not found: no routine has the id {id}"))
        .next(["api", "routine-list"])
}

impl Tx<'_> {
    pub(crate) fn routine(&self, id: &RoutineId) -> Result<Routine> {
        let found = self.routines.get(id).cloned().unwrap_or_else(|| self.cache.read().routines.get(id).cloned());
        found.map(Arc::unwrap_or_clone).ok_or_else(|| not_found(id.as_str()))
    }

    pub(crate) fn put_routine(&mut self, routine: Routine) -> Result<()> {
        let id = routine.id.clone();
        self.sql.execute("REPLACE INTO routines VALUES (?, ?)", (id.as_str(), serialize(&routine)?))?;
        self.routines.insert(id.clone(), Some(Arc::new(routine)));
        self.append(&Event::RoutineChanged { routine: id })
    }

    pub(crate) fn update_routine<T>(&mut self, id: &RoutineId, change: impl FnOnce(&mut Routine) -> T) -> Result<T> {
        let mut routine = self.routine(id)?;
        let outcome = change(&mut routine);
        self.put_routine(routine).map(|()| outcome)
    }

    /// Returns whether the routine existed.
    pub(crate) fn remove_routine(&mut self, id: &RoutineId) -> Result<bool> {
        if self.sql.execute("DELETE FROM routines WHERE id = ?", [id.as_str()])? == 0 {
            return Ok(false);
        }
        let pending = "SELECT record FROM runs WHERE routine = ? AND is_pending";
        for run in records::<RoutineRun>(&self.sql, pending, [id.as_str()])? {
            self.close::<OpenRun>(run.id.as_str())?;
        }
        self.sql.execute("DELETE FROM runs WHERE routine = ?", [id.as_str()])?;
        self.sql.execute("DELETE FROM webhooks WHERE routine = ?", [id.as_str()])?;
        self.routines.insert(id.clone(), None);
        self.append(&Event::RoutineChanged { routine: id.clone() }).map(|()| true)
    }

    /// Finds a run by its own id or by that of its delivery.
    pub(crate) fn run(&self, id: &str) -> Result<Option<RoutineRun>> {
        Ok(records(&self.sql, "SELECT record FROM runs WHERE id = ?1 OR delivery = ?1", [id])?.pop())
    }

    pub(crate) fn put_run(&mut self, run: &RoutineRun) -> Result<()> {
        let routine = self.routine(&run.routine)?;
        let delivery = run.delivery.as_ref().map(|id| id.as_str());
        let is_pending = run.status == RunStatus::Pending;
        let row = (run.id.as_str(), routine.id.as_str(), run.number, is_pending, delivery, serialize(run)?);
        self.sql.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)?;
        self.set_open(&OpenRun { run: run.id.clone() }, is_pending)?;
        let prune = "DELETE FROM runs WHERE routine = ? AND number <= ? AND NOT is_pending";
        self.sql.execute(prune, (routine.id.as_str(), routine.runs_made.saturating_sub(RUNS_KEPT)))?;
        self.append(&Event::RoutineChanged { routine: routine.id })
    }

    /// Stores a run's response. `id` names the run or its delivery. `None` if there is no such run.
    pub(crate) fn respond(&mut self, id: &str, report: &TurnReport) -> Result<Option<RoutineRun>> {
        let Some(run) = self.run(id)? else { return Ok(None) };
        let TurnReport { outcome, summary: text, evidence, next, at } = report.clone();
        let response = RunResponse { text, at, outcome, evidence, next };
        let run = RoutineRun { response: Some(response), ..run };
        self.put_run(&run).map(|()| Some(run))
    }

    pub(crate) fn pending_runs(&self, id: &RoutineId) -> Result<u32> {
        let query = "SELECT count(*) FROM runs WHERE routine = ? AND is_pending";
        Ok(self.sql.query_row(query, [id.as_str()], |row| row.get(0))?)
    }

    pub(crate) fn has_taken_webhook(&self, id: &RoutineId, event: &WebhookEvent) -> Result<bool> {
        let query = "SELECT 1 FROM webhooks WHERE routine = ? AND key IN (?, ?)";
        Ok(self.sql.prepare_cached(query)?.exists((id.as_str(), &event.key, &event.id_key))?)
    }

    /// Lets a webhook request that started no run be sent again.
    pub(crate) fn forget_webhook(&mut self, id: &RoutineId, event: &WebhookEvent) -> Result<()> {
        let forget = "DELETE FROM webhooks WHERE routine = ? AND key IN (?, ?)";
        Ok(self.sql.execute(forget, (id.as_str(), &event.key, &event.id_key)).map(drop)?)
    }

    pub(crate) fn note_webhook(&mut self, id: &RoutineId, event: &WebhookEvent) -> Result<()> {
        for key in event.keys() {
            self.sql.execute("REPLACE INTO webhooks VALUES (?, ?, ?)", (id.as_str(), key, time::now()))?;
        }
        let prune = "DELETE FROM webhooks WHERE routine = ?1 AND rowid <= \
                     (SELECT rowid FROM webhooks WHERE routine = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?2)";
        Ok(self.sql.execute(prune, (id.as_str(), WEBHOOK_KEYS_KEPT)).map(drop)?)
    }
}

impl Store {
    pub(crate) fn routine(&self, id: &str) -> Result<Arc<Routine>> {
        self.read(|cache| cache.routines.get(id).cloned()).ok_or_else(|| not_found(id))
    }

    /// Oldest first.
    pub(crate) fn routines(&self) -> Vec<Arc<Routine>> {
        self.read(|cache| cache.routines.values().cloned().collect())
    }

    /// Newest first.
    pub(crate) async fn runs(&self, routine: &RoutineId) -> Result<Vec<RoutineRun>> {
        self.select("SELECT record FROM runs WHERE routine = ? ORDER BY number DESC", [routine.to_string()]).await
    }

    pub(crate) async fn run(&self, id: &str) -> Result<Option<RoutineRun>> {
        Ok(self.select("SELECT record FROM runs WHERE id = ?", [id.to_owned()]).await?.pop())
    }
}
