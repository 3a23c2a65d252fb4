//! The daily quota of the web verbs, and the cost of their safety check.

use rove_proto::research::WebTool;
use rove_runtime::background;

use crate::store::SpendKind;
use crate::verbs::prelude::*;

/// Pays for the safety check from the month's allowance. `limited` makes the request, given what is left of that.
pub(super) async fn read_web<R: table::Call<Reply: Send + 'static> + Send + Sync + 'static>(
    call: Arc<Call>,
    budget: &'static Budget,
    tool: WebTool,
    limited: impl FnOnce(Option<u64>) -> R,
    safety: fn(&R::Reply) -> Option<&pb::Safety>,
) -> Result<R::Reply> {
    let fleet = call.fleet;
    let link = named_machine(&call).await?;
    let settings = Settings::read(&call.fleet.home).await?;
    if link.is_local() {
        settings.require(tool)?;
    }
    let (allowance, id) = (Allowance::of(&settings, call.account())?, ids::fresh::<TaskId>());
    let model: String = settings.get(settings::SAFETY_MODEL)?.unwrap_or_default();
    // About the most that the safety check of one page takes.
    let tokens = pb::TokenUsage { input_tokens: 100_000, output_tokens: 2_000, ..Default::default() };
    let worst = settings.models()?.price(&model).map_or(allowance.per_consult, |price| price.cost(tokens));
    count_use(&call, tool, &settings).await?;
    if allowance.remaining(&fleet.store.totals(call.account()).await?) < worst {
        budget.reconcile(call.account()).await?;
    }
    let left = allowance.remaining(&fleet.store.totals(call.account()).await?);
    let request = limited(Some(left));
    // This goes on if the caller hangs up, so that the true cost is still charged.
    let paid = background::detach(async move {
        let _lock = budget.starts.lock(&id).await;
        fleet.store.reserve(&id, "", (SpendKind::Consult, worst.min(left)), allowance).await?;
        let answered = call.ask(&link, &request).await;
        match answered.as_ref().ok().and_then(safety).map_or(0, |safety| safety.cost) {
            0 => fleet.store.release(&id).await?,
            cost => drop(fleet.store.record_spending(&id, Some(cost), true).await?),
        }
        answered
    });
    paid.await.map_err(Error::internal)?
}

/// A call counts before it is made, and is not given back if it fails.
async fn count_use(call: &Call, tool: WebTool, settings: &Settings) -> Result<()> {
    let limit = settings.get(settings::WEB_USES_PER_DAY.of(tool.name()))?;
    if call.fleet.store.count_web_use(call.account(), tool, limit).await? {
        return Ok(());
    }
    audit::record(&call.fleet.home, "quota_exceeded", json!({"member": call.member, "tool": tool.name()})).await;
    let message = format!("today's {limit} calls of web-{} are used up, until midnight in UTC", tool.name());
    Err(Error::new(Code::QuotaExceeded, message))
}
