//! Reserves and settles the budget of a `consult`. A node has the keys, and asks the model.

use rove_proto::consult::{Question, may_be_charged};
use rove_proto::models::{Bill, dollars};
use rove_proto::pb::{ConsultReply, ConsultRequest};

use crate::features::delegation::model_catalog::ModelCatalog;
use crate::store::{SentQuestion, SpendKind};
use crate::verbs::prelude::*;
use crate::verbs::split::is_out_of_reach;

pub(crate) async fn consult(call: Arc<Call>, request: ConsultRequest, budget: &'static Budget) -> Result<ConsultReply> {
    let fleet = call.fleet;
    let question = Question::of(&request)?;
    let settings = Settings::read(&call.fleet.home).await?;
    let choose = async {
        let (catalog, _) = tokio::try_join!(ModelCatalog::of(fleet, &settings), budget.reconcile(call.account()))?;
        let wanted = request.model.clone().or(settings.get(settings::CONSULT_MODEL)?);
        let model = catalog.named(&wanted.or(catalog.default().map(|it| it.id.clone())).unwrap_or_default())?;
        let price =
            model.price().ok_or_else(|| catalog.obstacle(model).unwrap_or_else(|| Error::internal("no price")))?;
        Ok((ids::fresh::<TaskId>(), model.id.clone(), price))
    };
    let (id, model, price): (TaskId, String, pb::ModelPrice) = call.plan(choose).await?;
    let (allowance, quote) = (Allowance::of(&settings, call.account())?, question.quote(price));
    let _lock = budget.starts.lock(&id).await;
    let reserved = quote.ceiling(quote.max_output).max(allowance.per_consult);
    fleet.store.reserve(&id, "", (SpendKind::Consult, reserved), allowance).await?;

    let sent = SentQuestion { request: call.id().clone(), estimate: quote.estimate(), price: quote.price };
    let answered = ask_one_with_key(&call, &id, &sent, &ConsultRequest { model: Some(model.clone()), ..request }).await;
    let cost = match &answered {
        Ok(ConsultReply { usage: Some(usage), .. }) => Bill::from(usage).cost(&sent.price, &[]),
        Err(refusal) if !may_be_charged(refusal) => 0,
        _ => sent.estimate,
    };
    let error = answered.as_ref().err().map(|error| table::Named::name(error.code()));
    let detail = json!({"member": call.member, "model": model, "cost_usd": dollars(cost), "error": error});
    // A retry finds the reservation settled, and records nothing.
    if fleet.store.record_spending(&id, Some(cost), true).await? {
        audit::record(&fleet.home, "consulted", detail).await;
    }
    answered.map(|reply| ConsultReply { cost_usd: dollars(cost), ..reply })
}

/// Asks this machine if it has the provider's key, and else the first machine that has.
async fn ask_one_with_key(
    call: &Call,
    id: &TaskId,
    sent: &SentQuestion,
    request: &ConsultRequest,
) -> Result<ConsultReply> {
    let lacks_key = |error: &Error| error.code() == Code::ModelUnavailable;
    let ask_on = async |link: &Link| {
        // The machine is recorded first, so that a later hub can ask it what the answer cost.
        call.fleet.store.record_question(id, &link.alias, sent).await?;
        call.ask(link, request).await
    };
    let answered = ask_on(&*named_machine(call).await?).await;
    if call.machine.is_none() && answered.as_ref().is_err_and(lacks_key) {
        for link in call.fleet.own_machines().await?[1..].iter().filter(|link| link.is_online()) {
            match ask_on(link).await {
                Err(error) if !error.is_in_doubt() && (lacks_key(&error) || is_out_of_reach(&error)) => {}
                answered => return answered,
            }
        }
    }
    answered
}
