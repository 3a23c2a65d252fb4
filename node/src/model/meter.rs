//! What a delegated task has spent, and what is reserved for its model requests in flight.

use rove_proto::models::Quote;
use rove_proto::pb::TokenUsage;
use serde::{Deserialize, Serialize};

/// Amounts are in millionths of a dollar.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Meter {
    pub budget: u64,
    pub extensions: u32,
    pub spent: u64,
    /// A request has been refused because the budget does not cover it.
    pub is_short: bool,
    pub usage: TokenUsage,
    pub requests: u32,
    pub estimated_requests: u32,
    /// The most that each request in flight can cost. It is stored before sending, so a crash cannot lose a charge.
    pub held: Vec<u64>,
}

/// The budget that is reserved for one request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct BudgetHold {
    pub ceiling: u64,
    pub max_output: u64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Granted(BudgetHold),
    /// The request may fit once the requests in flight have been charged.
    Later,
    Refused,
}

impl Meter {
    pub(crate) fn new(budget: u64) -> Self {
        Self { budget, ..Self::default() }
    }

    pub(crate) fn extend(&mut self, by: u64) {
        self.budget = self.budget.saturating_add(by);
        self.extensions += 1;
        self.is_short = false;
    }

    pub(crate) fn is_waiting_for_replies(&self) -> bool {
        !self.held.is_empty()
    }

    /// The budget that is neither spent nor reserved.
    pub(crate) fn free(&self) -> u64 {
        self.held.iter().copied().fold(self.budget.saturating_sub(self.spent), u64::saturating_sub)
    }

    pub(crate) fn charge_lost_replies(&mut self) {
        for ceiling in std::mem::take(&mut self.held) {
            self.charge(RequestCost::Unknown(ceiling, Default::default()));
        }
    }

    pub(crate) fn admit(&mut self, quote: &Quote) -> Admission {
        let max_output = quote.output_within(self.budget.saturating_sub(self.spent));
        let Some(max_output) = max_output.filter(|_| !self.is_short) else {
            self.is_short = true;
            return Admission::Refused;
        };
        let hold = BudgetHold { ceiling: quote.ceiling(max_output), max_output };
        if hold.ceiling > self.free() {
            return Admission::Later;
        }
        self.held.push(hold.ceiling);
        Admission::Granted(hold)
    }

    pub(crate) fn settle(&mut self, hold: BudgetHold, outcome: RequestCost) {
        let Some(place) = self.held.iter().position(|held| *held == hold.ceiling) else { return };
        self.held.swap_remove(place);
        self.charge(outcome);
    }

    fn charge(&mut self, outcome: RequestCost) {
        let (RequestCost::Known(cost, usage) | RequestCost::Unknown(cost, usage)) = outcome else { return };
        self.spent = self.spent.saturating_add(cost);
        self.usage = self.usage.plus(usage);
        self.requests += 1;
        self.estimated_requests += u32::from(matches!(outcome, RequestCost::Unknown(..)));
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum RequestCost {
    Free,
    /// The provider refused the key. An engine would keep retrying for many minutes.
    KeyRefused,
    Known(u64, TokenUsage),
    /// The provider may have charged for more than was seen.
    Unknown(u64, TokenUsage),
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

    fn granted(admission: Admission) -> BudgetHold {
        let Admission::Granted(hold) = admission else { panic!("{admission:?}") };
        hold
    }

    #[test]
    fn requests_under_way_cannot_pass_the_budget_and_each_is_charged_once() {
        let mut meter = Meter::new(100);
        let first = granted(meter.admit(&quote(20, 40)));
        assert_eq!((first.max_output, meter.admit(&quote(20, 40))), (40, Admission::Later));
        for _ in 0..2 {
            meter.settle(first, RequestCost::Known(60, Default::default()));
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
