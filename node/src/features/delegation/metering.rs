//! Keeps a delegated task within its budget. Every model request passes here, even when no hub is running.

use rove_proto::models::Quote;
use rove_proto::pb::TokenUsage;

use crate::features::prelude::*;
use crate::model::meter::{Admission, BudgetHold, RequestCost};

/// The cost of one running request. Dropping it charges the cost that is known by then.
pub(crate) struct Charge {
    core: &'static Core,
    task: TaskId,
    hold: BudgetHold,
    outcome: RequestCost,
}

/// Reserves the most that the request can cost. If the budget is short, waits for other requests to end.
pub(crate) async fn admit(core: &'static Core, task: &TaskId, quote: &Quote) -> Result<Charge> {
    loop {
        let (own, quote) = (task.clone(), quote.clone());
        let ask = move |it: &mut Delegation, _: &mut Tx<'_>| match it.stage {
            Stage::Running | Stage::AwaitingBudget => Ok((it.meter.admit(&quote), it.meter.held.clone())),
            _ => Err(Error::new(Code::WrongState, "the delegated task's run is over, and with it its budget")),
        };
        // Detached, so that a client that hangs up now leaves no money reserved.
        let asked = rove_runtime::background::detach(async move {
            match core.store.change_delegation(&own, ask).await? {
                (Admission::Granted(hold), _) => Ok(Ok(Charge { core, task: own, hold, outcome: RequestCost::Free })),
                (Admission::Later, held) => Ok(Err(held)),
                (Admission::Refused, _) => Err(Error::new(Code::BudgetExceeded, "the task's budget is spent")),
            }
        });
        match asked.await.map_err(Error::internal)?? {
            Ok(charge) => return Ok(charge),
            Err(held) => drop(super::until(core, task, |it| it.meter.held != held).await?),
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
        self.outcome =
            if status == http::StatusCode::UNAUTHORIZED { RequestCost::KeyRefused } else { RequestCost::Free };
    }

    pub(crate) fn counted(&mut self, cost: u64, usage: TokenUsage) {
        self.outcome = RequestCost::Known(cost, usage);
    }

    /// Records the most that an unfinished reply can still cost.
    pub(crate) fn estimated(&mut self, cost: u64, usage: TokenUsage) {
        self.outcome = RequestCost::Unknown(cost.min(self.hold.ceiling), usage);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let (core, task, hold, outcome) = (self.core, self.task.clone(), self.hold, self.outcome);
        let settle = move |it: &mut Delegation| {
            it.meter.settle(hold, outcome);
            if matches!(outcome, RequestCost::Known(..)) {
                it.setbacks = 0;
            }
            if matches!(outcome, RequestCost::KeyRefused) && it.stage == Stage::Running {
                it.close(Ending::stopped(
                    StopReason::KeyRejected,
                    "The model's provider refuses the machine's API key.",
                ));
            }
        };
        // Without a runtime the node is stopping, and the next node charges everything that is reserved.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { super::update(core, &task, settle).await });
        }
    }
}
