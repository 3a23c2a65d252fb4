//! The hub's database, which holds what belongs to no node: mirrors, plans, open operations, budgets and the team.

mod allowance;
mod budgets;
mod machines;
mod members;
mod oauth;
mod plans;

use rove_proto::store_error::damaged;
use rove_runtime::database::Database;
use rove_runtime::operations::{self, Operation};
use rove_runtime::prelude::*;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params};

pub(crate) use self::allowance::{Account, Allowance, BudgetTotals, SpendKind};
pub(crate) use self::budgets::{HeldBudget, SentQuestion};
pub(crate) use self::members::{GithubRelay, Member, MemberTask};
pub(crate) use self::oauth::{CodeBinding, Grant, OauthClient, TokenKind};

const MIGRATIONS: [&str; 7] = [
    include_str!("migrations/001.sql"),
    include_str!("migrations/002.sql"),
    include_str!("migrations/003.sql"),
    include_str!("migrations/004.sql"),
    include_str!("migrations/005.sql"),
    include_str!("migrations/006.sql"),
    include_str!("migrations/007.sql"),
];

pub(crate) struct Store(pub Database);

fn unreadable(cause: impl std::fmt::Display) -> Error {
    damaged(format!("a record cannot be read: {cause}"))
}

/// Returns the first column of each row.
fn column<T: FromSql>(sql: &Connection, query: &str, params: impl Params) -> Result<Vec<T>> {
    Ok(sql.prepare_cached(query)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Parses the first column of each row as JSON.
fn records<T: DeserializeOwned>(sql: &Connection, query: &str, params: impl Params) -> Result<Vec<T>> {
    column::<String>(sql, query, params)?.iter().map(|text| serde_json::from_str(text).map_err(unreadable)).collect()
}

impl Store {
    pub(crate) async fn open(home: &Home) -> Result<Self> {
        let store = Self(Database::open(home.state("hub.db"), &MIGRATIONS).await?);
        store.check_mirrors().await.map(|()| store)
    }

    #[cfg(test)]
    pub(crate) fn in_memory() -> Self {
        Self(Database::in_memory(&MIGRATIONS).expect("the migrations are valid"))
    }

    /// Runs `work` in one transaction, which is rolled back if it fails.
    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = |sql: &mut Connection| {
            let tx = sql.transaction()?;
            let outcome = work(&tx)?;
            Ok(tx.commit().map(|()| outcome)?)
        };
        self.0.run(run).await
    }

    /// Runs one statement that changes rows.
    async fn execute(&self, statement: &'static str, params: impl Params + Send + 'static) -> Result<()> {
        self.0.run(move |sql| Ok(sql.prepare_cached(statement)?.execute(params).map(drop)?)).await
    }

    /// Returns the first column of the one row that has this key.
    async fn lookup<T: FromSql + Send + 'static>(
        &self,
        query: &'static str,
        key: impl Params + Send + 'static,
    ) -> Result<Option<T>> {
        self.0.run(move |sql| Ok(column(sql, query, key)?.pop())).await
    }

    pub(crate) async fn save_operation<O: Operation + Clone>(&self, operation: &O) -> Result<()> {
        let operation = operation.clone();
        self.0.run(move |sql| operations::save(sql, &operation)).await
    }

    pub(crate) async fn close_operation<O: Operation>(&self, operation: &O) -> Result<()> {
        let key = operation.key();
        self.0.run(move |sql| operations::close::<O>(sql, &key).map(drop)).await
    }

    pub(crate) async fn is_open<O: Operation>(&self, operation: &O) -> Result<bool> {
        let key = operation.key();
        self.0.run(move |sql| Ok(operations::find::<O>(sql, &key)?.is_some())).await
    }

    /// The open operations of one kind, oldest first.
    pub(crate) async fn operations<O: Operation>(&self) -> Result<Vec<O>> {
        self.0.run(|sql| operations::all(sql)).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn unfinished_work_of_an_older_store_becomes_open_operations() {
        let sql = Connection::open_in_memory().unwrap();
        sql.execute_batch(&MIGRATIONS[..6].concat()).unwrap();
        let rows = r#"
            INSERT INTO moves VALUES ('m', '{"id":"m"}');
            INSERT INTO members_tasks VALUES ('busy', 0, '{"at":5}'), ('done', 1, '{"at":6}');
            INSERT INTO placements VALUES
                ('halves/unjoined/t', X'', 1, '{"task":"t"}'),
                ('landings/untold/r/merged', X'', 3, '{"id":"r","landed":[1]}'),
                ('landings/untold/r/asked', X'', 2, '{"id":"r","landed":null}'),
                ('a', X'', 4, '{"machine":"b","visitor":{"repo":"/r"}}'),
                ('b', X'', 4, '{"machine":"local","visitor":null}'),
                ('c', X'', 4, '["local",null]');"#;
        sql.execute_batch(&[rows, MIGRATIONS[6]].concat()).unwrap();

        let read = |query| Value::from(records::<Value>(&sql, query, []).unwrap());
        assert_eq!(
            read("SELECT json_array(kind, key, json(record)) FROM operations ORDER BY at"),
            json!([
                ["move", "m", {"id": "m"}],
                ["pending-worktree", "t", {"task": "t"}],
                ["pending-cleanup", "r", {"id": "r", "landed": [1]}],
                ["github-relay", "busy", {"task": "busy"}],
            ])
        );
        assert_eq!(
            read("SELECT record FROM placements ORDER BY request"),
            json!([
                {"machine": "b", "visitors": [{"repo": "/r"}], "warnings": []},
                {"machine": "local", "visitors": [], "warnings": []},
                ["local", null],
            ])
        );
    }
}
