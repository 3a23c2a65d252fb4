//! The events that wait for plugins' hooks. Taking one does not notify the store's watchers.

use rove_runtime::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use super::{Store, Tx, parse, records, serialize};
use crate::model::Event;

pub(crate) struct PluginEvent {
    pub seq: i64,
    /// How often the hook has been started for this event, including this time.
    pub tries: u32,
    pub about: Value,
}

impl Tx<'_> {
    /// The events that this transaction has logged so far.
    pub(crate) fn logged(&self) -> Result<Vec<Event>> {
        let before = self.cache.read().seq.cast_signed();
        records(&self.sql, "SELECT record FROM events WHERE seq > ? ORDER BY seq", [before])
    }

    /// Returns false, and adds nothing, if `limit` events wait for the hook.
    pub(crate) fn queue_plugin_event(&self, hook: &str, about: &Value, limit: u32) -> Result<bool> {
        let add = "INSERT INTO plugin_events SELECT NULL, ?1, 0, ?2 \
                   WHERE (SELECT count(*) FROM plugin_events WHERE hook = ?1) < ?3";
        Ok(self.sql.prepare_cached(add)?.execute((hook, serialize(about)?, limit))? > 0)
    }
}

impl Store {
    /// The hook's oldest event, which stays until it is removed.
    pub(crate) async fn next_plugin_event(&self, hook: &str) -> Result<Option<PluginEvent>> {
        let hook = hook.to_owned();
        let take = "UPDATE plugin_events SET tries = tries + 1 \
                    WHERE seq = (SELECT min(seq) FROM plugin_events WHERE hook = ?) RETURNING seq, tries, record";
        let take = move |connection: &mut Connection| {
            let row = connection.query_row(take, [hook], |row| <(i64, u32, String)>::try_from(row)).optional()?;
            row.map(|(seq, tries, record)| Ok(PluginEvent { seq, tries, about: parse(&record)? })).transpose()
        };
        self.database.run(take).await
    }

    pub(crate) async fn remove_plugin_event(&self, seq: i64) -> Result<()> {
        let remove = "DELETE FROM plugin_events WHERE seq = ?";
        self.database.run(move |connection| Ok(connection.execute(remove, [seq]).map(drop)?)).await
    }

    /// Drops the events of all other hooks.
    pub(crate) async fn retain_plugin_events(&self, hooks: &[&str]) -> Result<()> {
        let hooks = serialize(&hooks)?;
        let remove = "DELETE FROM plugin_events WHERE hook NOT IN (SELECT value FROM json_each(?))";
        self.database.run(move |connection| Ok(connection.execute(remove, [hooks]).map(drop)?)).await
    }
}
