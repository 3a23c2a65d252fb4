//! The event log, which streams resume from by number.

use rove_proto::{Result, time};

use super::{Store, Tx, parse, rows, serialize};
use crate::model::Event;

/// Older events are dropped. A follower that is further behind starts again from the present.
const EVENTS_KEPT: u64 = 100_000;
const BATCH: u32 = 1_000;

/// The events that follow some point in the log.
pub(crate) enum EventPage {
    /// Events in order, the last of which has the number `seq`.
    Events { seq: u64, events: Vec<Event> },
    /// The log no longer reaches back to that point.
    Lost,
}

pub(crate) struct LoggedEvent {
    pub seq: u64,
    pub at: i64,
    pub event: Event,
}

impl Tx<'_> {
    pub(crate) fn append(&mut self, event: &Event) -> Result<()> {
        let insert = "INSERT INTO events (at, record) VALUES (?, ?)";
        self.sql.prepare_cached(insert)?.execute((time::now(), serialize(event)?))?;
        self.seq = self.sql.last_insert_rowid().cast_unsigned();
        if self.seq.is_multiple_of(BATCH.into()) {
            let too_old = self.seq.saturating_sub(EVENTS_KEPT).cast_signed();
            self.sql.execute("DELETE FROM events WHERE seq <= ?", [too_old])?;
        }
        Ok(())
    }
}

impl Store {
    /// The next page of events, which begins later than `after` if older ones have been dropped.
    pub(crate) async fn log_after(&self, after: u64) -> Result<Vec<LoggedEvent>> {
        let query = "SELECT seq, at, record FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        let page = (after.cast_signed(), BATCH);
        let logged = |(seq, at, record): (i64, i64, String)| {
            Ok(LoggedEvent { seq: seq.cast_unsigned(), at, event: parse(&record)? })
        };
        self.database.run(move |sql| rows(sql, query, page)?.into_iter().map(logged).collect()).await
    }

    /// The newest state changes from the time `since` up to the event `seq`, oldest first.
    pub(crate) async fn state_changes(&self, since: i64, seq: u64) -> Result<Vec<Event>> {
        let query = "SELECT record FROM (SELECT seq, record FROM events WHERE at >= ? AND seq <= ? \
                     AND record ->> 'event' = 'state_changed' ORDER BY seq DESC LIMIT 10000) ORDER BY seq";
        self.select(query, (since, seq.cast_signed())).await
    }

    /// Waits until something has happened after the event `after`.
    pub(crate) async fn events_after(&self, after: u64) -> Result<EventPage> {
        let _ = self.changes().wait_for(|()| self.read(|cache| cache.seq != after)).await;
        let page = self.log_after(after).await?;
        Ok(match (page.first(), page.last()) {
            (Some(first), Some(&LoggedEvent { seq, .. })) if first.seq - 1 == after => {
                EventPage::Events { seq, events: page.into_iter().map(|logged| logged.event).collect() }
            }
            _ => EventPage::Lost,
        })
    }
}
