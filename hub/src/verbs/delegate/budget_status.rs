use rove_proto::models::dollars;

use crate::verbs::prelude::*;

pub(crate) async fn budget_status(
    call: Arc<Call>,
    _: pb::BudgetStatusRequest,
    budget: &'static Budget,
) -> Result<pb::BudgetStatusReply> {
    refuse_machine(&call)?;
    let allowance = Allowance::of(&Settings::read(&call.fleet.home).await?, call.account())?;
    let unreachable_machines = budget.reconcile(call.account()).await?;
    let totals = call.fleet.store.totals(call.account()).await?;
    let remaining = allowance.remaining(&totals);
    Ok(pb::BudgetStatusReply {
        monthly_budget_usd: dollars(allowance.monthly),
        spent_usd: dollars(totals.spent),
        reserved_usd: dollars(totals.reserved),
        remaining_usd: dollars(remaining),
        task_budget_usd: dollars(allowance.per_task),
        consult_budget_usd: dollars(allowance.per_consult),
        max_concurrent_tasks: remaining / allowance.per_task,
        concurrency_limit: allowance.concurrency,
        running_tasks: totals.running,
        period: totals.period,
        unreachable_machines,
        team_budget_usd: allowance.team_monthly.map(dollars),
    })
}

pub(super) fn refuse_machine(call: &Call) -> Result<()> {
    match call.machine.as_deref() {
        None | Some(LOCAL) => Ok(()),
        Some(_) => {
            Err(Error::usage(Code::BadFlag, call.verb.name, "this hub answers for its whole fleet, so drop --machine"))
        }
    }
}
