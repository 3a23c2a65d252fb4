//! The outcome of each change, and the journal of those that are under way.

use bytes::Bytes;
use prost::Message;
use rove_proto::ids::RequestId;
use rove_proto::{Error, Result, pb, rpc, time};
use rove_runtime::database::REQUEST_RETENTION_MS;
use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, Tx, parse, records, serialize};

/// A change that a caller has asked for.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub id: RequestId,
    pub fingerprint: Vec<u8>,
}

impl Tx<'_> {
    /// Writes down what is about to be done, so that it can be finished after a crash.
    pub(crate) fn journal(&mut self, request: &Request, operation: &impl Serialize) -> Result<()> {
        let row = (request.id.as_str(), &request.fingerprint, time::now(), serialize(operation)?);
        self.sql.execute("REPLACE INTO journal VALUES (?, ?, ?, ?)", row)?;
        Ok(())
    }

    /// Takes back a journal entry whose work has left no trace. Returns whether there was one.
    pub(crate) fn unjournal(&mut self, request: &Request) -> Result<bool> {
        Ok(self.sql.execute("DELETE FROM journal WHERE request = ?", [request.id.as_str()])? > 0)
    }

    /// Stores the reply together with the change, so that no crash can come between the two.
    pub(crate) fn answer<R: Message>(&mut self, request: &Request, reply: R) -> Result<R> {
        self.settle(request, &Ok(reply.encode_to_vec().into())).map(|()| reply)
    }

    /// Stores the outcome for retries. A refusal that journalled nothing changed nothing, and may be tried afresh.
    pub(crate) fn settle(&mut self, request: &Request, outcome: &Result<Bytes>) -> Result<()> {
        let was_journalled = self.unjournal(request)?;
        let encoded = match outcome {
            Ok(reply) => reply.to_vec(),
            Err(error) if was_journalled => error.encode_to_vec(),
            Err(_) => {
                self.sql.execute("DELETE FROM requests WHERE id = ?", [request.id.as_str()])?;
                return Ok(());
            }
        };
        let (now, failed) = (time::now(), outcome.is_err());
        let row = (request.id.as_str(), &request.fingerprint, now, failed, encoded);
        self.sql.execute("REPLACE INTO requests VALUES (?, ?, ?, ?, ?)", row)?;
        self.sql.execute("DELETE FROM requests WHERE at < ?", [now - REQUEST_RETENTION_MS])?;
        self.drop_unretried()
    }

    /// The entry of a prompt, a new tab, a removal or a rewind only serves a retry, so it is kept for as long as a reply would be.
    pub(crate) fn drop_unretried(&mut self) -> Result<()> {
        let prune = "DELETE FROM journal WHERE abs(at - ?) > ? AND record ->> 'operation' IN ('send', 'open', 'remove', 'rewind')";
        Ok(self.sql.prepare_cached(prune)?.execute((time::now(), REQUEST_RETENTION_MS)).map(drop)?)
    }
}

impl Store {
    /// The outcome of an earlier call with this id.
    pub(crate) async fn outcome(&self, request: &Request) -> Result<Option<Result<Bytes>>> {
        let id = request.id.clone();
        let query = "SELECT fingerprint, failed, outcome FROM requests WHERE id = ?1 \
                     UNION ALL SELECT fingerprint, 0, NULL FROM journal WHERE request = ?1";
        let row = self.database.run(move |connection| {
            let row =
                connection.query_row(query, [id.as_str()], |row| <(Vec<u8>, bool, Option<Vec<u8>>)>::try_from(row));
            Ok(row.optional()?)
        });
        Ok(match row.await? {
            Some((fingerprint, ..)) if fingerprint != request.fingerprint => {
                return Err(rpc::idempotency_conflict(&request.id));
            }
            Some((_, true, Some(error))) => Some(Err(Error::from(rpc::decode::<pb::Error>(&error)?))),
            Some((_, false, Some(reply))) => Some(Ok(reply.into())),
            _ => None,
        })
    }

    /// The reply of a change that has succeeded.
    pub(crate) async fn reply(&self, id: RequestId) -> Result<Option<Vec<u8>>> {
        let query = "SELECT outcome FROM requests WHERE id = ? AND NOT failed";
        self.database.run(move |sql| Ok(sql.query_row(query, [id.as_str()], |row| row.get(0)).optional()?)).await
    }

    /// What an earlier call with this id set out to do.
    pub(crate) async fn journalled<T: DeserializeOwned + Send + 'static>(&self, id: &RequestId) -> Result<Option<T>> {
        let (id, query) = (id.clone(), "SELECT record FROM journal WHERE request = ?");
        self.database.run(move |connection| Ok(records(connection, query, [id.as_str()])?.pop())).await
    }

    /// Everything that was under way when the node last stopped.
    pub(crate) async fn unfinished<T: DeserializeOwned + Send + 'static>(&self) -> Result<Vec<(Request, T)>> {
        let read = |connection: &mut rusqlite::Connection| {
            let mut statement = connection.prepare("SELECT request, fingerprint, record FROM journal ORDER BY at")?;
            let rows = statement.query_map([], |row| <(String, Vec<u8>, String)>::try_from(row))?;
            rows.map(|row| {
                let (id, fingerprint, record) = row?;
                Ok((Request { id: id.into(), fingerprint }, parse(&record)?))
            })
            .collect()
        };
        self.database.run(read).await
    }
}
