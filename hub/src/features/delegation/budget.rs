//! The monthly allowance, and bringing the ledger up to date with what the nodes have metered.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::models::{Bill, dollars};
use rove_proto::{Code, Error, Result, pb, time};
use rove_runtime::{Settings, audit, settings};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::call::Call;
use crate::fleet::connection::Connection;
use crate::fleet::resend;
use crate::store::{Books, Purchase, Reservation};

const MAX_DOLLARS: f64 = 1e9;
const NODE_TIMEOUT: Duration = Duration::from_secs(3);
/// A start that was sent this long ago, and that its node has not heard of, is never going to arrive.
const LOST_START_MS: i64 = 60_000;
/// Unless a setting says otherwise, a team may spend as much as this many members could.
const USUAL_TEAM_SHARES: f64 = 5.0;

/// Whose allowance and quotas something counts against: GitHub's number for a team member, or 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Account(pub i64);

impl Account {
    /// Of the user that the hub runs as.
    pub(crate) const OWN: Self = Self(0);
}

/// Each account has the whole of it, as far as `team_monthly` goes. Sums are in millionths of a dollar.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub account: Account,
    pub monthly: u64,
    /// For all members together. The hub's own user is no member.
    pub team_monthly: Option<u64>,
    pub per_consult: u64,
    pub per_task: u64,
    pub concurrency: u32,
}

impl Allowance {
    pub(crate) fn of(settings: &Settings, account: Account) -> Result<Self> {
        let micros = |dollars: f64| (dollars * 1e6).round() as u64;
        let monthly = micros(settings.get(settings::MONTHLY_USD)?);
        let usual_for_team = MAX_DOLLARS.min(dollars(monthly) * USUAL_TEAM_SHARES);
        let team_monthly = micros(settings.get(settings::TEAM_MONTHLY_USD)?.unwrap_or(usual_for_team));
        Ok(Self {
            account,
            per_consult: micros(settings.get(settings::CONSULT_USD)?),
            monthly,
            team_monthly: (account != Account::OWN).then_some(team_monthly),
            per_task: micros(settings.get(settings::TASK_USD)?),
            concurrency: settings.get(settings::MAX_CONCURRENT_TASKS)?,
        })
    }

    pub(crate) fn remaining(self, books: &Books) -> u64 {
        self.tightest(books).0
    }

    /// What is left, and the setting that it is left of.
    fn tightest(self, books: &Books) -> (u64, &'static str) {
        let own = self.monthly.saturating_sub(books.spent).saturating_sub(books.reserved);
        match self.team_monthly.map(|all| all.saturating_sub(books.taken_by_team)) {
            Some(shared) if shared < own => (shared, "budget.teamMonthlyUsd"),
            _ => (own, "budget.monthlyUsd"),
        }
    }

    /// Refuses one more that reserves `sum`.
    pub(crate) fn admit(self, books: &Books, purchase: Purchase, sum: u64) -> Result<()> {
        let (code, message) = match self.tightest(books) {
            _ if purchase == Purchase::Task && books.running >= self.concurrency => (
                Code::ConcurrencyLimit,
                format!("{} tasks are running, and budget.maxConcurrentTasks is {}", books.running, self.concurrency),
            ),
            (left, setting) if left < sum => (
                Code::BudgetExceeded,
                format!("this reserves ${:.2}, and ${:.2} of {setting} is left", dollars(sum), dollars(left)),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(code, message).next(["api", "budget-status"]))
    }
}

/// Asks for each open reservation, of the hub's own user or else of all, how its task stands. Returns the machines that did not say.
pub(crate) async fn reconcile(call: &Call, account: impl Into<Option<Account>>) -> Result<Vec<String>> {
    // Members share the team's budget, so what any of them has reserved may be in the way.
    let open = call.hub.store.open_reservations(account.into().filter(|one| *one == Account::OWN)).await?;
    let mut silent = Vec::new();
    for (reservation, has_answered) in open.iter().zip(join_all(open.iter().map(|it| settle(call, it))).await) {
        if !has_answered? && !silent.contains(&reservation.machine) {
            silent.push(reservation.machine.clone());
        }
    }
    Ok(silent)
}

/// An earlier hub stopped while it was waiting for the answer, which the node may have got all the same.
async fn settle_question(call: &Call, Reservation { task, machine, question, .. }: &Reservation) -> Result<bool> {
    let hub = call.hub;
    if hub.starts.is_held(task) {
        return Ok(true);
    }
    let spent = match question {
        Some(question) => {
            let find = |node: Arc<Connection>| {
                let request = pb::FindConsultRequest { request_id: question.request.to_string() };
                async move { node.courier().find_consult(request).await }
            };
            let asked = async { resend::read(&*hub.machine(machine).await?, find).await };
            let usage = match timeout(NODE_TIMEOUT, asked).await {
                Ok(Ok(found)) if found.get_ref().is_running => return Ok(true),
                Ok(Ok(found)) => found.into_inner().usage,
                Ok(Err(gone)) if matches!(gone.code(), Code::UnknownMachine | Code::MachineVersionSkew) => None,
                _ => return Ok(false),
            };
            Some(usage.map_or(question.estimate, |usage| Bill::from(&usage).cost(&question.price, &[])))
        }
        None => None,
    };
    // A retry may have taken it up meanwhile.
    if !hub.starts.is_held(task) && hub.store.note_spending(task, spent, true).await? {
        audit::record(&hub.home, "budget_settled", json!({"consult_id": task, "spent_usd": spent.map(dollars)})).await;
    }
    Ok(true)
}

async fn settle(call: &Call, reservation: &Reservation) -> Result<bool> {
    let Reservation { task, machine, at, purchase, .. } = reservation;
    if *purchase == Purchase::Consult {
        return settle_question(call, reservation).await;
    }
    let (hub, request) = (call.hub, pb::TaskStatusRequest { task_id: task.to_string() });
    let was_starting = hub.starts.is_held(task);
    let asked = timeout(NODE_TIMEOUT, async { call.ask(&*hub.machine(machine).await?, &request).await }).await;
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
