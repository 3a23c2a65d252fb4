//! The one way in which work outlasts a crash: a table of open operations, and the recovery that resumes them.
//!
//! Work of several steps is opened in the transaction of its first step, and closed in that of its last. Nothing else
//! removes a row, however old it is.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rove_proto::store_error::damaged;
use rusqlite::{Connection, OptionalExtension};
use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::background::supervise;
use crate::basics::*;
use crate::database::Database;

/// A record of unfinished work. Each daemon's migrations make the table `operations (kind, key, at, record)`.
pub trait Operation: Serialize + DeserializeOwned + Send + 'static {
    /// Stored with each record, so changing it takes a migration.
    const KIND: &'static str;

    /// Tells it from the other open operations of its kind.
    fn key(&self) -> String;
}

/// Opens an operation, or saves the progress of one that is open.
pub fn save<O: Operation>(sql: &Connection, operation: &O) -> Result<()> {
    let record = serde_json::to_string(operation).describe("store an operation")?;
    let upsert = "INSERT INTO operations VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record";
    sql.prepare_cached(upsert)?.execute((O::KIND, operation.key(), time::now(), record))?;
    Ok(())
}

/// Returns whether it was open.
pub fn close<O: Operation>(sql: &Connection, key: &str) -> Result<bool> {
    Ok(sql.prepare_cached("DELETE FROM operations WHERE kind = ? AND key = ?")?.execute((O::KIND, key))? > 0)
}

pub fn find<O: Operation>(sql: &Connection, key: &str) -> Result<Option<O>> {
    record_of(sql, O::KIND, key)?.as_deref().map(parse).transpose()
}

/// The open operations of one kind, oldest first.
pub fn all<O: Operation>(sql: &Connection) -> Result<Vec<O>> {
    let mut query = sql.prepare_cached("SELECT record FROM operations WHERE kind = ? ORDER BY at, rowid")?;
    query.query_map([O::KIND], |row| row.get::<_, String>(0))?.map(|record| parse(&record?)).collect()
}

fn record_of(sql: &Connection, kind: &str, key: &str) -> Result<Option<String>> {
    let mut query = sql.prepare_cached("SELECT record FROM operations WHERE kind = ? AND key = ?")?;
    Ok(query.query_row((kind, key), |row| row.get(0)).optional()?)
}

fn parse<O: Operation>(record: &str) -> Result<O> {
    serde_json::from_str(record).map_err(|cause| damaged(format!("an unfinished {} cannot be read: {cause}", O::KIND)))
}

type Work = BoxFuture<'static, ()>;
type Resumer = Arc<dyn Fn(&str) -> Result<BoxFuture<'static, Work>> + Send + Sync>;

/// How a daemon resumes each kind of operation when it starts. A kind that is not named here stays open, for a caller
/// to finish.
#[derive(Default)]
pub struct Recovery(HashMap<&'static str, Resumer>);

impl Recovery {
    /// `claim` gets in line for the locks that the operation needs, and returns the rest of the work. It must not wait
    /// for another operation's work, since none has begun yet.
    pub fn on<O, Claim, Rest>(mut self, claim: impl Fn(O) -> Claim + Send + Sync + 'static) -> Self
    where
        O: Operation,
        Claim: Future<Output = Rest> + Send + 'static,
        Rest: Future<Output = ()> + Send + 'static,
    {
        self.0.insert(O::KIND, Arc::new(move |record| Ok(claim(parse(record)?).map(FutureExt::boxed).boxed())));
        self
    }

    /// Claims every open operation, oldest first, and then resumes them all in one task. So a call that is served after
    /// this returns waits for whatever an operation holds.
    pub async fn start(self, database: &Database) -> Result<JoinHandle<()>> {
        let open = database.run(|sql| {
            let mut query = sql.prepare("SELECT kind, key, record FROM operations ORDER BY at, rowid")?;
            let rows = query.query_map([], |row| <(String, String, String)>::try_from(row))?;
            Ok(rows.collect::<Result<Vec<_>, _>>()?)
        });
        let mut resumed = Vec::new();
        for (kind, key, record) in open.await? {
            let Some((&kind, resumer)) = self.0.get_key_value(kind.as_str()) else { continue };
            let span = tracing::error_span!("recovery", request = key.as_str(), kind);
            let work = resumer(&record).map_err(|damage| database.name_in(damage))?.await;
            resumed.push(finish(database.clone(), kind, key, resumer.clone(), work).instrument(span));
        }
        Ok(tokio::spawn(join_all(resumed).map(drop)))
    }
}

/// After a panic, the operation is claimed again as it was last saved.
async fn finish(database: Database, kind: &'static str, key: String, resumer: Resumer, work: Work) {
    tracing::info!("resuming");
    let mut claimed = Some(work);
    let attempt = || {
        let (work, database, key, resumer) = (claimed.take(), database.clone(), key.clone(), resumer.clone());
        async move {
            if let Some(work) = work {
                work.await;
            } else if let Some(record) = database.run(move |sql| record_of(sql, kind, &key)).await? {
                resumer(&record)?.await.await;
            }
            Result::<()>::Ok(())
        }
    };
    if let Err(cause) = supervise(kind, attempt).await {
        tracing::error!("cannot resume it: {cause}");
    }
}

#[cfg(test)]
#[expect(clippy::async_yields_async, reason = "a claim returns the rest of the work")]
mod tests {
    use std::time::Duration;

    use parking_lot::Mutex;
    use serde::Deserialize;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::locks::Locks;

    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Job {
        name: String,
        step: u32,
    }

    impl Operation for Job {
        const KIND: &'static str = "job";

        fn key(&self) -> String {
            self.name.clone()
        }
    }

    fn job(name: &str, step: u32) -> Job {
        Job { name: name.into(), step }
    }

    async fn store_with(jobs: Vec<Job>) -> Database {
        let table = "CREATE TABLE operations (kind, key, at, record, PRIMARY KEY (kind, key))";
        let database = Database::in_memory(&[table]).unwrap();
        database.run(move |sql| jobs.iter().try_for_each(|job| save(sql, job))).await.unwrap();
        database
    }

    #[tokio::test(start_paused = true)]
    async fn progress_keeps_an_operations_place_and_only_closing_removes_it() {
        let database = store_with(vec![job("z", 0), job("a", 0), job("z", 1)]).await;
        let check = |sql: &mut Connection| {
            assert_eq!(all::<Job>(sql)?, [job("z", 1), job("a", 0)]);
            assert!(close::<Job>(sql, "z")? && !close::<Job>(sql, "z")?);
            assert_eq!((find::<Job>(sql, "z")?, find(sql, "a")?), (None, Some(job("a", 0))));
            Ok(())
        };
        database.run(check).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_for_what_an_operation_holds_and_operations_do_not_wait_for_each_other() {
        let database = store_with(vec![job("slow", 60), job("quick", 1)]).await;
        let locks: &Locks<String> = Box::leak(Box::default());
        let claim = move |job: Job| async move {
            let held = locks.lock(&job.name).await;
            sleep(Duration::from_secs(job.step.into())).map(|()| drop(held))
        };
        let began = Instant::now();
        Recovery::default().on(claim).start(&database).await.unwrap();

        for (name, seconds) in [("other", 0), ("quick", 1), ("slow", 60)] {
            drop(locks.lock(&name.to_owned()).await);
            assert_eq!(began.elapsed().as_secs(), seconds, "{name}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_operation_that_panics_goes_on_from_its_last_saved_step() {
        let database = store_with(vec![job("a", 0)]).await;
        let (steps, store) = (&*Box::leak(Box::new(Mutex::new(Vec::new()))), database.clone());
        let claim = move |Job { name, step }| {
            let store = store.clone();
            std::future::ready(async move {
                steps.lock().push(step);
                store.run(move |sql| save(sql, &Job { name, step: step + 1 })).await.unwrap();
                assert!(step == 2, "not yet");
            })
        };
        Recovery::default().on(claim).start(&database).await.unwrap().await.unwrap();
        assert_eq!(*steps.lock(), [0, 1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_record_that_cannot_be_read_stops_the_start_and_stays() {
        let database = store_with(vec![job("a", 0)]).await;
        database.run(|sql| Ok(sql.execute("UPDATE operations SET record = '{}'", [])?)).await.unwrap();
        let refusal = Recovery::default().on(|_: Job| async { async {} }).start(&database).await.unwrap_err();
        assert!(refusal.message.contains("an unfinished job cannot be read"));
        assert!(database.run(|sql| close::<Job>(sql, "a")).await.unwrap());
    }
}
