//! Stored prompts for the tabs here, and the outbox of messages for tabs on other machines.

use rove_proto::ids::{self, QueueId};
use rove_proto::{Code, Error, Result};

use super::{Store, Tx, numbered, records, serialize};
use crate::model::TabKey;
use crate::model::prompt::{HeldPrompt, OutboxEntry, OutboxMessage};

/// Beyond these limits, a new prompt or message is refused.
const MAX_HELD_PER_TAB: u32 = 100;
const MAX_MESSAGES: u32 = 1_000;

impl Tx<'_> {
    /// Stores a prompt after the tab's others. A prompt that is already stored is updated and keeps its place.
    pub(crate) fn hold(&mut self, key: &TabKey, held: &HeldPrompt) -> Result<()> {
        self.refuse_if_moving(&key.task)?;
        self.supervise(&key.task, |supervision| {
            let new = held.queue_id.clone().filter(|id| !supervision.queued.contains(id));
            supervision.queued.extend(new);
            if held.queue_id.is_none() {
                supervision.unsent.hold(&held.prompt.id, &key.tab, None, held.at);
            }
        })?;
        let queue_id = held.queue_id.as_ref().map(QueueId::as_str);
        self.sql.execute(
            "INSERT INTO held_prompts (id, task, tab, record, queue_id) VALUES (?1, ?2, ?3, ?4, ?5) \
             ON CONFLICT (id) DO UPDATE SET record = ?4",
            (&held.prompt.id, key.task.as_str(), key.tab.as_str(), serialize(held)?, queue_id),
        )?;
        if count_held(&self.sql, key)? > MAX_HELD_PER_TAB {
            let message = format!("{MAX_HELD_PER_TAB} prompts are already waiting for {}", key.session());
            return Err(Error::new(Code::NotDelivered, message).task(&key.task));
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, key: &TabKey, held: &HeldPrompt) -> Result<()> {
        self.sql.execute("DELETE FROM held_prompts WHERE id = ?", [&held.prompt.id])?;
        self.supervise(&key.task, |supervision| {
            supervision.queued.retain(|id| Some(id) != held.queue_id.as_ref());
            supervision.unsent.release(&held.prompt.id);
        })
    }

    /// Puts a message in the outbox, and returns its number.
    pub(crate) fn post(&mut self, posted: &OutboxMessage) -> Result<u64> {
        if self.sql.query_row("SELECT count(*) FROM outbox", [], |row| row.get::<_, u32>(0))? >= MAX_MESSAGES {
            let message = format!("{MAX_MESSAGES} messages are already waiting for a hub to fetch them");
            return Err(Error::new(Code::DispatcherUnreachable, message));
        }
        let entry = OutboxEntry { id: ids::fresh(), message: posted.clone() };
        self.sql.execute("INSERT INTO outbox (record) VALUES (?)", [serialize(&entry)?])?;
        Ok(self.sql.last_insert_rowid().cast_unsigned())
    }

    pub(crate) fn remove_from_outbox(&mut self, seq: u64) -> Result<()> {
        Ok(self.sql.execute("DELETE FROM outbox WHERE seq = ?", [seq.cast_signed()]).map(drop)?)
    }
}

impl Store {
    pub(crate) async fn hold(&self, key: &TabKey, held: HeldPrompt) -> Result<()> {
        let key = key.clone();
        self.write(move |tx| tx.hold(&key, &held)).await
    }

    pub(crate) async fn release(&self, key: &TabKey, held: HeldPrompt) -> Result<()> {
        let key = key.clone();
        self.write(move |tx| tx.release(&key, &held)).await
    }

    pub(crate) async fn is_held(&self, id: String) -> Result<bool> {
        let query = "SELECT 1 FROM held_prompts WHERE id = ?";
        self.database.run(move |sql| Ok(sql.prepare_cached(query)?.exists([id])?)).await
    }

    pub(crate) async fn held_count(&self, key: &TabKey) -> Result<u32> {
        let key = key.clone();
        self.database.run(move |connection| count_held(connection, &key)).await
    }

    /// The tab's first prompt that waits only for the engine to read input.
    pub(crate) async fn next_held(&self, key: &TabKey) -> Result<Option<HeldPrompt>> {
        Ok(self.held(key, "queue_id IS NULL ORDER BY seq LIMIT 1").await?.pop())
    }

    /// The tab's first prompt that waits for a turn to end.
    pub(crate) async fn next_queued(&self, key: &TabKey) -> Result<Option<HeldPrompt>> {
        Ok(self.held(key, "queue_id IS NOT NULL ORDER BY seq LIMIT 1").await?.pop())
    }

    pub(crate) async fn queued(&self, key: &TabKey) -> Result<Vec<HeldPrompt>> {
        self.held(key, "queue_id IS NOT NULL ORDER BY seq").await
    }

    pub(crate) async fn all_held(&self, key: &TabKey) -> Result<Vec<HeldPrompt>> {
        self.held(key, "true ORDER BY seq").await
    }

    async fn held(&self, key: &TabKey, which: &'static str) -> Result<Vec<HeldPrompt>> {
        let key = key.clone();
        let query = format!("SELECT record FROM held_prompts WHERE task = ? AND tab = ? AND {which}");
        self.database.run(move |connection| records(connection, &query, (key.task.as_str(), key.tab.as_str()))).await
    }

    /// Oldest first.
    pub(crate) async fn outbox(&self) -> Result<Vec<(u64, OutboxEntry)>> {
        self.database.run(|connection| numbered(connection, "SELECT seq, record FROM outbox ORDER BY seq", [])).await
    }
}

fn count_held(connection: &rusqlite::Connection, key: &TabKey) -> Result<u32> {
    let mut count = connection.prepare_cached("SELECT count(*) FROM held_prompts WHERE task = ? AND tab = ?")?;
    Ok(count.query_row((key.task.as_str(), key.tab.as_str()), |row| row.get(0))?)
}
