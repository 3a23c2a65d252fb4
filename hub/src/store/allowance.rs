//! How much an account may spend, and whether one more task or consult fits. Sums are in millionths of a dollar.

use rove_proto::models::dollars;
use rove_runtime::prelude::*;

const MAX_DOLLARS: f64 = 1e9;
/// Unless a setting says otherwise, a team may spend as much as this many members could.
const USUAL_TEAM_SHARES: f64 = 5.0;

/// Whose allowance and quotas spending counts against: GitHub's id for a team member, or 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Account(pub i64);

impl Account {
    /// The account of the user that the hub runs as.
    pub(crate) const OWN: Self = Self(0);
}

/// The limits on one account. Each account gets the same, as long as `team_monthly` lasts.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub account: Account,
    pub monthly: u64,
    /// The limit for all members together. The hub's own user is not a member.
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

    pub(crate) fn remaining(self, totals: &BudgetTotals) -> u64 {
        self.tightest(totals).0
    }

    /// The amount that is left, and the name of the setting that limits it.
    fn tightest(self, totals: &BudgetTotals) -> (u64, &'static str) {
        let own = self.monthly.saturating_sub(totals.spent).saturating_sub(totals.reserved);
        match self.team_monthly.map(|all| all.saturating_sub(totals.taken_by_team)) {
            Some(shared) if shared < own => (shared, "budget.teamMonthlyUsd"),
            _ => (own, "budget.monthlyUsd"),
        }
    }

    /// Refuses spending of `sum` that does not fit.
    pub(crate) fn admit(self, totals: &BudgetTotals, kind: SpendKind, sum: u64) -> Result<()> {
        let (left, setting) = self.tightest(totals);
        let (code, message) = if kind == SpendKind::Task && totals.running >= self.concurrency {
            let (running, limit) = (totals.running, self.concurrency);
            (Code::ConcurrencyLimit, format!("{running} tasks are running, and budget.maxConcurrentTasks is {limit}"))
        } else if left < sum {
            let (sum, left) = (dollars(sum), dollars(left));
            (Code::BudgetExceeded, format!("this reserves ${sum:.2}, and ${left:.2} of {setting} is left"))
        } else {
            return Ok(());
        };
        Err(Error::new(code, message).next(["api", "budget-status"]))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpendKind {
    Task,
    /// One question to a model: a `consult`, or the safety check of a web verb.
    Consult,
}

/// One month's totals for an account.
pub(crate) struct BudgetTotals {
    pub period: String,
    pub spent: u64,
    /// What its open reservations hold beyond what they have spent.
    pub reserved: u64,
    /// Its running tasks, whichever month they began in.
    pub running: u32,
    /// What all members together have spent or reserved.
    pub taken_by_team: u64,
}
