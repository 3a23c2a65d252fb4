//! The event log, which streams resume from by number.

use rove_proto::{Result, time};

use super::{Store, Tx, numbered, parse, serialize};
use crate::model::Event;

/// Older events are dropped. A follower that is further behind starts again from the present.
const EVENTS_KEPT: u64 = 100_000;
const BATCH: u32 = 1_000;

/// What has happened since some point.
pub(crate) enum EventPage {
    /// Events in order, the last of which has the number `seq`.
    Events { seq: u64, events: Vec<Event> },
    /// The log no longer reaches back to that point.
    Lost,
}

pub(crate) struct Logged {
    pub seq: u64,
    pub at: i64,
    pub event: Event,
}

impl Tx<'_> {
    pub(crate) fn append(&mut self, event: &Event) -> Result<()> {
        self.sql
            .prepare_cached("INSERT INTO events (at, record) VALUES (?, ?)")?
            .execute((time::now(), serialize(event)?))?;
        self.seq = self.sql.last_insert_rowid().cast_unsigned();
        if self.seq.is_multiple_of(BATCH.into()) {
            self.sql
                .execute("DELETE FROM events WHERE seq <= ?", [self.seq.saturating_sub(EVENTS_KEPT).cast_signed()])?;
        }
        Ok(())
    }
}

impl Store {
    /// The next events that are still kept, if there are any.
    pub(crate) async fn log_after(&self, after: u64) -> Result<Vec<Logged>> {
        let query = "SELECT seq, at, record FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        self.database
            .run(move |connection| {
                let mut statement = connection.prepare_cached(query)?;
                let rows =
                    statement.query_map((after.cast_signed(), BATCH), |row| <(i64, i64, String)>::try_from(row))?;
                rows.map(|row| {
                    let (seq, at, record) = row?;
                    Ok(Logged { seq: seq.cast_unsigned(), at, event: parse(&record)? })
                })
                .collect()
            })
            .await
    }

    /// The newest of those from the time `since` up to the event `seq`, in order.
    pub(crate) async fn state_changes(&self, since: i64, seq: u64) -> Result<Vec<Event>> {
        let query = "SELECT record FROM (SELECT seq, record FROM events WHERE at >= ? AND seq <= ? \
                     AND record ->> 'event' = 'state_changed' ORDER BY seq DESC LIMIT 10000) ORDER BY seq";
        self.database.run(move |connection| super::records(connection, query, (since, seq.cast_signed()))).await
    }

    /// Waits until something has happened after the event `after`.
    pub(crate) async fn events_after(&self, after: u64) -> Result<EventPage> {
        let _ = self.changes().wait_for(|()| self.read(|cache| cache.seq != after)).await;
        let query = "SELECT seq, record FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        let rows =
            self.database.run(move |connection| numbered(connection, query, (after.cast_signed(), BATCH))).await?;
        Ok(match (rows.first(), rows.last()) {
            (Some((first, _)), Some(&(seq, _))) if first - 1 == after => {
                EventPage::Events { seq, events: rows.into_iter().map(|(_, event)| event).collect() }
            }
            _ => EventPage::Lost,
        })
    }
}
