//! The monthly allowance, and bringing the ledger up to date with what the nodes have metered.

use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::models::dollars;
use rove_proto::{Code, Error, Result, Settings, audit, pb, time};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::call::Call;
use crate::store::{Books, Purchase, Reservation};

const NODE_PATIENCE: Duration = Duration::from_secs(3);
/// A start that was sent this long ago, and that its node has not heard of, is never going to arrive.
const LOST_START_MS: i64 = 60_000;

/// Whose allowance and quotas something counts against: GitHub's number for a team member, or 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Account(pub i64);

impl Account {
    /// Of the user that the hub runs as.
    pub(crate) const OWN: Self = Self(0);
}

/// Each account has the whole of it. Sums are in millionths of a dollar.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub account: Account,
    pub monthly: u64,
    pub per_consult: u64,
    pub per_task: u64,
    pub concurrency: u32,
}

impl Allowance {
    pub(crate) fn of(settings: &Settings, account: Account) -> Result<Self> {
        let sum = |key: &str, usual: f64, least: f64| match settings.get(key)?.unwrap_or(usual) {
            sum if (least..1e9).contains(&sum) => Ok((sum * 1e6).round() as u64),
            _ => Err(Error::new(Code::BadSettings, format!("the setting {key} has to be from {least} to a billion"))),
        };
        Ok(Self {
            account,
            per_consult: sum("budget.consultUsd", 0.5, 0.01)?,
            monthly: sum("budget.monthlyUsd", 100.0, 0.0)?,
            per_task: sum("budget.taskUsd", 10.0, 0.01)?,
            concurrency: settings.get("budget.maxConcurrentTasks")?.unwrap_or(2),
        })
    }

    pub(crate) fn remaining(self, books: &Books) -> u64 {
        self.monthly.saturating_sub(books.spent).saturating_sub(books.reserved)
    }

    /// Refuses one more that reserves `sum`.
    pub(crate) fn admit(self, books: &Books, purchase: Purchase, sum: u64) -> Result<()> {
        let (code, message) = match self.remaining(books) {
            _ if purchase == Purchase::Task && books.running >= self.concurrency => (
                Code::ConcurrencyLimit,
                format!("{} tasks are running, and budget.maxConcurrentTasks is {}", books.running, self.concurrency),
            ),
            left if left < sum => (
                Code::BudgetExceeded,
                format!("this reserves ${:.2}, and ${:.2} of budget.monthlyUsd is left", dollars(sum), dollars(left)),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(code, message).next(["api", "budget-status"]))
    }
}

/// Asks for each open reservation, of one account or of all, how its task stands. Returns the machines that did not say.
pub(crate) async fn reconcile(call: &Call, account: impl Into<Option<Account>>) -> Result<Vec<String>> {
    let open = call.hub.store.open_reservations(account.into()).await?;
    let mut silent = Vec::new();
    for (reservation, has_answered) in open.iter().zip(join_all(open.iter().map(|it| settle(call, it))).await) {
        if !has_answered? && !silent.contains(&reservation.machine) {
            silent.push(reservation.machine.clone());
        }
    }
    Ok(silent)
}

async fn settle(call: &Call, Reservation { task, machine, at, purchase }: &Reservation) -> Result<bool> {
    if *purchase == Purchase::Consult {
        // An earlier hub died while it was waiting for the answer.
        if !call.hub.starts.is_held(task) && call.hub.store.note_spending(task, None, true).await? {
            audit::record(&call.hub.home, "budget_settled", json!({"consult_id": task, "spent_usd": null})).await;
        }
        return Ok(true);
    }
    let (hub, request) = (call.hub, pb::TaskStatusRequest { task_id: task.to_string() });
    let was_starting = hub.starts.is_held(task);
    let asked = timeout(NODE_PATIENCE, async { call.ask(&*hub.machine(machine).await?, &request).await }).await;
    let (spent, is_final) = match asked {
        Ok(Ok(status)) => (Some(status.spent), status.status().has_ended()),
        // Nobody will ever say what it cost.
        Ok(Err(gone)) if gone.code() == Code::UnknownMachine => (None, true),
        Ok(Err(unknown)) if matches!(unknown.code(), Code::TaskNotFound | Code::TaskBusy) => {
            let is_starting = was_starting || hub.starts.is_held(task) || time::age(*at, time::now()) < LOST_START_MS;
            if is_starting || unknown.code() == Code::TaskBusy {
                return Ok(true);
            }
            // With anything spent, the node has lost its store.
            hub.store.release(task).await?;
            (Some(0), true)
        }
        _ => return Ok(false),
    };
    if hub.store.note_spending(task, spent, is_final).await? {
        audit::record(&hub.home, "budget_settled", json!({"task_id": task, "spent_usd": spent.map(dollars)})).await;
    }
    Ok(true)
}
