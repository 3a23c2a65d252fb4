//! The outcome of each request, and the progress of unfinished ones, so that a retry repeats no work.

use bytes::Bytes;
use prost::Message;
use rove_runtime::database::REQUEST_RETENTION_MS;
use rove_runtime::operations::Operation;
use rove_runtime::prelude::*;
use rusqlite::OptionalExtension;

use super::{Store, Tx, rows, serialize};
use crate::model::TabKey;

/// The SQL condition that selects the open operation of the request `?1`.
const OPERATION_OF_REQUEST: &str = "kind IN ('add', 'land', 'sync') AND key = ?1";

/// A change that a caller has asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: RequestId,
    #[serde(with = "hex")]
    pub fingerprint: Vec<u8>,
}

/// The plan of a request whose work has several steps. The next node finishes or undoes it.
pub(crate) trait RequestPlan: Serialize + DeserializeOwned + Send + 'static {
    /// Must be one of the kinds in [`OPERATION_OF_REQUEST`].
    const KIND: &'static str;
}

/// An open operation that ends with the reply to its request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Requested<P> {
    pub request: Request,
    pub plan: P,
}

impl<P: RequestPlan> Operation for Requested<P> {
    const KIND: &'static str = P::KIND;

    fn key(&self) -> String {
        self.request.id.to_string()
    }
}

/// Tells a retry how far the first try got. Nothing resumes it, and it is kept for as long as a reply would be.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub(crate) enum RetryNote {
    /// A prompt is about to go to this run of an engine.
    Send { generation: String },
    /// This tab has been chosen for a new terminal.
    Open { tab: TabKey },
    /// A task's worktrees have passed their checks, and are about to go.
    Remove,
    /// Files are about to be put back, and this checkpoint has them as they were.
    Rewind { undo: u32 },
}

impl Tx<'_> {
    /// Stores the plan before the work begins, so that the work can be finished after a crash.
    pub(crate) fn open_request(&mut self, request: &Request, plan: impl RequestPlan) -> Result<()> {
        self.set_open(&Requested { request: request.clone(), plan }, true)
    }

    pub(crate) fn note_for_retry(&mut self, request: &Request, note: &RetryNote) -> Result<()> {
        let row = (request.id.as_str(), &request.fingerprint, time::now(), serialize(note)?);
        Ok(self.sql.execute("REPLACE INTO retry_notes VALUES (?, ?, ?, ?)", row).map(drop)?)
    }

    /// Drops a request's plan and retry note once its work has ended or been undone. Returns whether it had either.
    pub(crate) fn take_back(&mut self, request: &Request) -> Result<bool> {
        let delete = |query: &str| self.sql.prepare_cached(query)?.execute([request.id.as_str()]);
        let operations = delete(&format!("DELETE FROM operations WHERE {OPERATION_OF_REQUEST}"))?;
        Ok(operations + delete("DELETE FROM retry_notes WHERE request = ?")? > 0)
    }

    /// Stores the reply together with the change, so that no crash can come between the two.
    pub(crate) fn answer<R: Message>(&mut self, request: &Request, reply: R) -> Result<R> {
        self.settle(request, &Ok(reply.encode_to_vec().into())).map(|()| reply)
    }

    /// Stores the outcome for retries. An error is not stored if no work had begun, so the request can be tried afresh.
    pub(crate) fn settle(&mut self, request: &Request, outcome: &Result<Bytes>) -> Result<()> {
        let was_begun = self.take_back(request)?;
        let encoded = match outcome {
            Ok(reply) => reply.to_vec(),
            Err(error) if was_begun => error.encode_to_vec(),
            Err(_) => {
                self.sql.execute("DELETE FROM requests WHERE id = ?", [request.id.as_str()])?;
                return Ok(());
            }
        };
        let now = time::now();
        let row = (request.id.as_str(), &request.fingerprint, now, outcome.is_err(), encoded);
        self.sql.execute("REPLACE INTO requests VALUES (?, ?, ?, ?, ?)", row)?;
        self.sql.execute("DELETE FROM requests WHERE at < ?", [now - REQUEST_RETENTION_MS])?;
        self.drop_old_retry_notes()
    }

    pub(crate) fn drop_old_retry_notes(&mut self) -> Result<()> {
        let mut prune = self.sql.prepare_cached("DELETE FROM retry_notes WHERE abs(at - ?) > ?")?;
        Ok(prune.execute((time::now(), REQUEST_RETENTION_MS)).map(drop)?)
    }
}

impl Store {
    /// The outcome of an earlier call with this id.
    pub(crate) async fn outcome(&self, request: &Request) -> Result<Option<Result<Bytes>>> {
        let id = request.id.clone();
        let query = format!(
            "SELECT fingerprint, failed, outcome FROM requests WHERE id = ?1 \
             UNION ALL SELECT fingerprint, 0, NULL FROM retry_notes WHERE request = ?1 \
             UNION ALL SELECT unhex(record ->> '$.request.fingerprint'), 0, NULL FROM operations \
             WHERE {OPERATION_OF_REQUEST}"
        );
        let found = self.database.run(move |sql| rows::<(Vec<u8>, bool, Option<Vec<u8>>)>(sql, &query, [id.as_str()]));
        Ok(match found.await?.into_iter().next() {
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

    pub(crate) async fn retry_note(&self, id: &RequestId) -> Result<Option<RetryNote>> {
        Ok(self.select("SELECT record FROM retry_notes WHERE request = ?", [id.to_string()]).await?.pop())
    }

    pub(crate) async fn open_request(&self, request: &Request, plan: impl RequestPlan + Clone) -> Result<()> {
        let request = request.clone();
        self.write(move |tx| tx.open_request(&request, plan)).await
    }

    pub(crate) async fn take_back(&self, request: &Request) -> Result<bool> {
        let request = request.clone();
        self.write(move |tx| tx.take_back(&request)).await
    }
}
