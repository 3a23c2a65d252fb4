//! Holds a delegated task to its reservation. Every model request passes here, whether or not a hub is running.

use rove_proto::ids::TaskId;
use rove_proto::models::Quote;
use rove_proto::pb::TokenUsage;
use rove_proto::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Delegation, Ending, Stage};
use crate::Node;

/// Sums are in millionths of a dollar.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Meter {
    pub budget: u64,
    pub extensions: u32,
    pub spent: u64,
    /// A request has been refused for want of budget.
    pub is_short: bool,
    pub usage: TokenUsage,
    pub requests: u32,
    pub estimated_requests: u32,
    /// The most that each request under way can cost. Stored before it is sent, so that a crash gives none away.
    held: Vec<u64>,
}

/// What one request has been granted.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Hold {
    ceiling: u64,
    max_output: u64,
}

#[derive(Debug, PartialEq)]
enum Admission {
    Granted(Hold),
    /// It may fit once those under way have been charged.
    Later,
    Refused,
}

impl Meter {
    pub(super) fn new(budget: u64) -> Self {
        Self { budget, ..Self::default() }
    }

    pub(crate) fn extend(&mut self, by: u64) {
        (self.budget, self.extensions, self.is_short) = (self.budget.saturating_add(by), self.extensions + 1, false);
    }

    pub(super) fn is_waiting_for_replies(&self) -> bool {
        !self.held.is_empty()
    }

    /// What is neither spent nor held for a request under way.
    pub(crate) fn free(&self) -> u64 {
        self.held.iter().copied().fold(self.budget.saturating_sub(self.spent), u64::saturating_sub)
    }

    pub(super) fn charge_lost_replies(&mut self) {
        for ceiling in std::mem::take(&mut self.held) {
            self.charge(Outcome::Unknown(ceiling, Default::default()));
        }
    }

    fn admit(&mut self, quote: &Quote) -> Admission {
        let max_output = quote.output_within(self.budget.saturating_sub(self.spent));
        let Some(max_output) = max_output.filter(|_| !self.is_short) else {
            self.is_short = true;
            return Admission::Refused;
        };
        let hold = Hold { ceiling: quote.ceiling(max_output), max_output };
        if hold.ceiling > self.free() {
            return Admission::Later;
        }
        self.held.push(hold.ceiling);
        Admission::Granted(hold)
    }

    fn settle(&mut self, hold: Hold, outcome: Outcome) {
        let Some(place) = self.held.iter().position(|held| *held == hold.ceiling) else { return };
        self.held.swap_remove(place);
        self.charge(outcome);
    }

    fn charge(&mut self, outcome: Outcome) {
        let (Outcome::Known(cost, usage) | Outcome::Unknown(cost, usage)) = outcome else { return };
        (self.spent, self.usage) = (self.spent.saturating_add(cost), self.usage.plus(usage));
        self.requests += 1;
        self.estimated_requests += u32::from(matches!(outcome, Outcome::Unknown(..)));
    }
}

#[derive(Debug, Clone, Copy)]
enum Outcome {
    Free,
    /// An engine would go on trying for many minutes.
    KeyRefused,
    Known(u64, TokenUsage),
    /// The provider may have charged for more than was seen.
    Unknown(u64, TokenUsage),
}

/// One request under way. Dropping it charges what is known by then.
pub(crate) struct Charge {
    node: &'static Node,
    task: TaskId,
    hold: Hold,
    outcome: Outcome,
}

/// Sets aside the most that the request can cost, waiting for others to end if it has to.
pub(crate) async fn admit(node: &'static Node, task: &TaskId, quote: &Quote) -> Result<Charge> {
    loop {
        let (own, quote) = (task.clone(), quote.clone());
        let ask = move |it: &mut Delegation, _: &mut crate::store::Tx<'_>| match it.stage {
            Stage::Running | Stage::AwaitingBudget => Ok((it.meter.admit(&quote), it.meter.held.clone())),
            _ => Err(Error::new(Code::WrongState, "the delegated task's run is over, and with it its budget")),
        };
        // A task of its own, so that a client which hangs up now leaves nothing held.
        let asked = tokio::spawn(async move {
            match node.store.change_delegation(&own, ask).await? {
                (Admission::Granted(hold), _) => Ok(Ok(Charge { node, task: own, hold, outcome: Outcome::Free })),
                (Admission::Later, held) => Ok(Err(held)),
                (Admission::Refused, _) => Err(Error::new(Code::BudgetExceeded, "the task's budget is spent")),
            }
        });
        match asked.await.map_err(Error::internal)?? {
            Ok(charge) => return Ok(charge),
            Err(held) => drop(super::until(node, task, |it| it.meter.held != held).await?),
        }
    }
}

impl Charge {
    /// The longest reply that has been paid for. The request must not ask for more.
    pub(crate) fn max_output(&self) -> u64 {
        self.hold.max_output
    }

    pub(crate) fn sent(&mut self) {
        self.estimated(self.hold.ceiling, TokenUsage::default());
    }

    pub(crate) fn turned_down(&mut self, status: http::StatusCode) {
        self.outcome = if status == http::StatusCode::UNAUTHORIZED { Outcome::KeyRefused } else { Outcome::Free };
    }

    pub(crate) fn counted(&mut self, cost: u64, usage: TokenUsage) {
        self.outcome = Outcome::Known(cost, usage);
    }

    /// For a reply that has not ended: the most that it can still cost.
    pub(crate) fn estimated(&mut self, cost: u64, usage: TokenUsage) {
        self.outcome = Outcome::Unknown(cost.min(self.hold.ceiling), usage);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let (node, task, hold, outcome) = (self.node, self.task.clone(), self.hold, self.outcome);
        let settle = move |it: &mut Delegation, _: &mut crate::store::Tx<'_>| {
            it.meter.settle(hold, outcome);
            if matches!(outcome, Outcome::Known(..)) {
                it.setbacks = 0;
            }
            if matches!(outcome, Outcome::KeyRefused) && it.stage == Stage::Running {
                it.close(Ending::failed("key_rejected", "The model's provider refuses the machine's API key."));
            }
            Ok(())
        };
        // With no runtime the node is stopping, and the next one charges all that is held.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { node.store.change_delegation(&task, settle).await });
        }
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb;

    use super::*;

    /// Each token costs 1.
    fn quote(max_input: u64, max_output: u64) -> Quote {
        let rates = pb::Rates { input_per_mtok: 1.0, output_per_mtok: 1.0, ..Default::default() };
        let price = pb::ModelPrice { rates: Some(rates), ..Default::default() };
        Quote {
            price,
            max_input,
            likely_input: 5,
            max_output,
            min_output: 10,
            uses_hour_cache: false,
            may_be_regional: false,
            runs: 1,
        }
    }

    fn granted(admission: Admission) -> Hold {
        let Admission::Granted(hold) = admission else { panic!("{admission:?}") };
        hold
    }

    #[test]
    fn requests_under_way_cannot_pass_the_budget_and_each_is_charged_once() {
        let mut meter = Meter::new(100);
        let first = granted(meter.admit(&quote(20, 40)));
        assert_eq!((first.max_output, meter.admit(&quote(20, 40))), (40, Admission::Later));
        for _ in 0..2 {
            meter.settle(first, Outcome::Known(60, Default::default()));
        }
        let shortened = granted(meter.admit(&quote(20, 40)));
        assert_eq!((shortened.max_output, meter.spent, meter.free()), (20, 60, 0));
        meter.charge_lost_replies();
        assert_eq!((meter.spent, meter.requests, meter.estimated_requests), (100, 2, 1));
        assert_eq!([20, 1].map(|input| meter.admit(&quote(input, 10))), [Admission::Refused, Admission::Refused]);
        meter.extend(100);
        assert_eq!(granted(meter.admit(&quote(20, 40))).max_output, 40);
    }
}
