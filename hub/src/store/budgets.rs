//! Reservations and spending. Each check shares a transaction with its write, so concurrent calls cannot
//! overspend.

use rove_proto::pb::{BudgetExtension, ModelPrice};
use rove_proto::research::WebTool;
use rove_runtime::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use super::{Account, Allowance, BudgetTotals, SpendKind, Store};

const MAX_EXTENSIONS: u32 = 2;

/// A reservation that is not settled yet.
pub(crate) struct HeldBudget {
    pub task: TaskId,
    pub machine: String,
    pub at: i64,
    pub kind: SpendKind,
    pub question: Option<SentQuestion>,
}

/// A `consult` that has gone to a node.
#[derive(Serialize, Deserialize)]
pub(crate) struct SentQuestion {
    pub request: RequestId,
    pub price: ModelPrice,
    /// What the consult is charged if its token counts never arrive.
    pub estimate: u64,
}

fn this_month() -> String {
    time::iso(time::now())[..7].to_owned()
}

fn totals(sql: &Connection, Account(account): Account, period: String) -> Result<BudgetTotals> {
    let query = "SELECT ifnull(sum(spent), 0), ifnull(sum(max(step * (extensions + 1) - spent, 0) * NOT is_settled), 0), \
                 (SELECT count(*) FROM reservations WHERE NOT is_settled AND NOT is_consult AND account = ?1) \
                 FROM reservations WHERE account = ?1 AND period = ?2";
    let (spent, reserved, running) =
        sql.query_row(query, (account, &period), |row| <(i64, i64, u32)>::try_from(row))?;
    let query = "SELECT ifnull(sum(max(spent, step * (extensions + 1) * NOT is_settled)), 0) \
                 FROM reservations WHERE account != 0 AND period = ?";
    let taken_by_team = sql.query_row(query, [&period], |row| row.get::<_, i64>(0))?.cast_unsigned();
    Ok(BudgetTotals {
        period,
        spent: spent.cast_unsigned(),
        reserved: reserved.cast_unsigned(),
        running,
        taken_by_team,
    })
}

impl Store {
    pub(crate) async fn totals(&self, account: Account) -> Result<BudgetTotals> {
        self.0.run(move |sql| totals(sql, account, this_month())).await
    }

    /// Returns whether the reservation is new. A retry finds its earlier one, and reserves nothing more.
    pub(crate) async fn reserve(
        &self,
        task: &TaskId,
        machine: &str,
        (kind, step): (SpendKind, u64),
        allowance: Allowance,
    ) -> Result<bool> {
        let (task, machine) = (task.to_string(), machine.to_owned());
        let reserve = move |tx: &Connection| {
            let is_new = tx.execute("UPDATE reservations SET at = ? WHERE task = ?", (time::now(), &task))? == 0;
            if is_new {
                let totals = totals(tx, allowance.account, this_month())?;
                allowance.admit(&totals, kind, step)?;
                let (account, is_consult) = (allowance.account.0, kind == SpendKind::Consult);
                let row = (task, machine, totals.period, time::now(), step.cast_signed(), account, is_consult);
                tx.execute("INSERT INTO reservations VALUES (?, ?, ?, ?, ?, 0, 0, 0, ?, ?, NULL)", row)?;
            }
            Ok(is_new)
        };
        self.transact(reserve).await
    }

    pub(crate) async fn record_question(&self, id: &TaskId, machine: &str, question: &SentQuestion) -> Result<()> {
        let row = [machine.to_owned(), json!(question).to_string(), id.to_string()];
        self.execute("UPDATE reservations SET machine = ?, question = ? WHERE task = ?", row).await
    }

    /// Reserves a task's `number`th extension, unless it has that already. `None` for a task with no open
    /// reservation.
    pub(crate) async fn extend(
        &self,
        task: &str,
        number: u32,
        allowance: Allowance,
    ) -> Result<Option<BudgetExtension>> {
        let task = task.to_owned();
        let extend = move |tx: &Connection| {
            let query = "SELECT period, step, extensions, account FROM reservations WHERE task = ? AND NOT is_settled";
            let found = tx.query_row(query, [&task], |row| <(String, i64, u32, i64)>::try_from(row)).optional()?;
            let Some((period, step, extensions, account)) = found else { return Ok(None) };
            let ruling = if number <= extensions {
                BudgetExtension::Extended
            } else if number > MAX_EXTENSIONS {
                BudgetExtension::LimitReached
            } else if allowance.remaining(&totals(tx, Account(account), period)?) < step.cast_unsigned() {
                BudgetExtension::MonthlyLimit
            } else {
                tx.execute("UPDATE reservations SET extensions = ? WHERE task = ?", (number, task))?;
                BudgetExtension::Extended
            };
            Ok(Some(ruling))
        };
        self.transact(extend).await
    }

    /// Records a task's total spending. `None` stands for all that it reserved. Returns whether this settled
    /// it.
    pub(crate) async fn record_spending(&self, task: &TaskId, spent: Option<u64>, is_final: bool) -> Result<bool> {
        let row = (spent.map(|spent| spent.min(1 << 50).cast_signed()), is_final, task.to_string());
        let change = "UPDATE reservations SET spent = max(spent, ifnull(?1, step * (extensions + 1))), is_settled = ?2 \
                      WHERE task = ?3 AND NOT is_settled AND (?2 OR ?1 > spent)";
        self.0.run(move |sql| Ok(sql.execute(change, row)? > 0 && is_final)).await
    }

    /// Removes the reservation of a task that was never created.
    pub(crate) async fn release(&self, task: &TaskId) -> Result<()> {
        self.execute("DELETE FROM reservations WHERE task = ? AND spent = 0 AND NOT is_settled", [task.to_string()])
            .await
    }

    /// The open reservations of one account, or of all.
    pub(crate) async fn open_reservations(&self, account: Option<Account>) -> Result<Vec<HeldBudget>> {
        let query = "SELECT task, machine, at, is_consult, question FROM reservations \
                     WHERE NOT is_settled AND account = ifnull(?, account)";
        let reservation = |row: &rusqlite::Row<'_>| {
            let (task, machine, at, is_consult, question) =
                <(String, String, i64, bool, Option<String>)>::try_from(row)?;
            let kind = if is_consult { SpendKind::Consult } else { SpendKind::Task };
            let question = question.and_then(|text| serde_json::from_str(&text).ok());
            Ok(HeldBudget { task: task.into(), machine, at, kind, question })
        };
        let key = [account.map(|it| it.0)];
        self.0
            .run(move |sql| Ok(sql.prepare_cached(query)?.query_map(key, reservation)?.collect::<Result<_, _>>()?))
            .await
    }

    /// Counts one more call for today. Returns false, and counts nothing, if there have been `limit`.
    pub(crate) async fn count_web_use(&self, Account(account): Account, tool: WebTool, limit: u32) -> Result<bool> {
        let change = "INSERT INTO web_uses SELECT ?1, ?2, ?3, 1 WHERE ?4 > 0 \
                      ON CONFLICT DO UPDATE SET count = count + 1 WHERE count < ?4";
        let count = move |tx: &Connection| {
            let now = time::iso(time::now());
            tx.execute("DELETE FROM web_uses WHERE day < ?", [&now[..10]])?;
            Ok(tx.execute(change, (account, &now[..10], tool.name(), limit))? > 0)
        };
        self.transact(count).await
    }

    /// This is still known after the task has been deleted.
    pub(crate) async fn machine_of_delegation(&self, task: &str) -> Result<Option<String>> {
        self.lookup("SELECT machine FROM reservations WHERE task = ?", [task.to_owned()]).await
    }
}
