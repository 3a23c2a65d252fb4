//! Stores the decisions made for each mutating call for a week, so that a retry does the same.

use rove_runtime::database::REQUEST_RETENTION_MS;
use rove_runtime::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use super::{Store, unreadable};

fn find(sql: &Connection, id: &RequestId, fingerprint: &[u8]) -> Result<Option<String>> {
    let mut query = sql.prepare_cached("SELECT fingerprint, record FROM placements WHERE request = ?")?;
    match query.query_row([id.as_str()], |row| <(Vec<u8>, String)>::try_from(row)).optional()? {
        Some((earlier, _)) if earlier != fingerprint => Err(rpc::idempotency_conflict(id)),
        found => Ok(found.map(|(_, record)| record)),
    }
}

fn parse<T: DeserializeOwned>(record: Option<String>) -> Result<Option<T>> {
    record.map(|record| serde_json::from_str(&record).map_err(unreadable)).transpose()
}

impl Store {
    /// Refuses an id that was used for a call with another fingerprint.
    pub(crate) async fn plan<T: DeserializeOwned>(&self, id: &RequestId, fingerprint: &[u8]) -> Result<Option<T>> {
        let (id, fingerprint) = (id.clone(), fingerprint.to_vec());
        parse(self.0.run(move |sql| find(sql, &id, &fingerprint)).await?)
    }

    /// If the request has a plan already, that one stays and is returned.
    pub(crate) fn save_plan<T: Serialize + DeserializeOwned>(
        &self,
        id: &RequestId,
        fingerprint: &[u8],
        plan: &T,
    ) -> impl Future<Output = Result<Option<T>>> + use<'_, T> {
        let (id, fingerprint) = (id.clone(), fingerprint.to_vec());
        let record = json!(plan).to_string();
        let save = move |tx: &Connection| {
            let earlier = find(tx, &id, &fingerprint)?;
            if earlier.is_none() {
                tx.execute("DELETE FROM placements WHERE at < ?", [time::now() - REQUEST_RETENTION_MS])?;
                let row = (id.as_str(), fingerprint, time::now(), record);
                tx.execute("INSERT INTO placements VALUES (?, ?, ?, ?)", row)?;
            }
            Ok(earlier)
        };
        async move { parse(self.transact(save).await?) }
    }

    pub(crate) async fn forget_plan(&self, id: &RequestId) -> Result<()> {
        self.execute("DELETE FROM placements WHERE request = ?", [id.to_string()]).await
    }
}
