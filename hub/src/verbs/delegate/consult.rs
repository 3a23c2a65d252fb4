//! The hub's half of `consult` and the web verbs: what they may cost. A node has the keys, and does the asking.

use std::sync::Arc;

use rove_proto::consult::{Question, may_be_charged};
use rove_proto::ids::{self, TaskId};
use rove_proto::models::{Bill, dollars};
use rove_proto::pb::{self, ConsultReply, ConsultRequest};
use rove_proto::research::{WebTool, page_url};
use rove_proto::{Code, Error, Result, table};
use rove_runtime::{Settings, audit, settings};
use serde_json::json;

use crate::call::Call;
use crate::features::delegation::budget::{self, Allowance};
use crate::features::delegation::model_catalog::Offer;
use crate::fleet::link::Link;
use crate::store::{Purchase, SentQuestion};

/// About the most that the safety check of one page takes.
const SAFETY_TOKENS: pb::TokenUsage = pb::TokenUsage {
    input_tokens: 100_000,
    output_tokens: 2_000,
    cache_read_tokens: 0,
    cache_creation_tokens: 0,
    hour_cache_tokens: 0,
    premium_requests: 0,
};

pub(crate) async fn consult(call: Arc<Call>, request: ConsultRequest) -> Result<ConsultReply> {
    let (hub, question, settings) = (call.hub, Question::of(&request)?, Settings::read(&call.hub.home).await?);
    let choose = async {
        let (offer, _) = tokio::try_join!(Offer::of(hub, &settings), budget::reconcile(&call, call.account()))?;
        let wanted = request.model.clone().or(settings.get(settings::CONSULT_MODEL)?);
        let model = offer.named(&wanted.or(offer.default().map(|it| it.id.clone())).unwrap_or_default())?;
        let price =
            model.price().ok_or_else(|| offer.obstacle(model).unwrap_or_else(|| Error::internal("no price")))?;
        Ok((ids::fresh::<TaskId>(), model.id.clone(), price))
    };
    let (id, model, price): (TaskId, String, pb::ModelPrice) = call.plan(choose).await?;
    let (allowance, quote) = (Allowance::of(&settings, call.account())?, question.quote(price));
    let _turn = hub.starts.lock(&id).await;
    let reserved = quote.ceiling(quote.max_output).max(allowance.per_consult);
    hub.store.reserve(&id, "", (Purchase::Consult, reserved), allowance).await?;

    let sent = SentQuestion { request: call.id().clone(), estimate: quote.estimate(), price: quote.price };
    let answered = ask_one_with_key(&call, &id, &sent, &ConsultRequest { model: Some(model.clone()), ..request }).await;
    let cost = match &answered {
        Ok(ConsultReply { usage: Some(usage), .. }) => Bill::from(usage).cost(&sent.price, &[]),
        Err(refusal) if !may_be_charged(refusal) => 0,
        _ => sent.estimate,
    };
    let error = answered.as_ref().err().map(|error| table::Named::name(error.code()));
    let detail = json!({"member": call.member, "model": model, "cost_usd": dollars(cost), "error": error});
    // A retry finds it settled.
    if hub.store.note_spending(&id, Some(cost), true).await? {
        audit::record(&hub.home, "consulted", detail).await;
    }
    answered.map(|reply| ConsultReply { cost_usd: dollars(cost), ..reply })
}

/// This machine if it has the provider's key, and else the first that has.
async fn ask_one_with_key(
    call: &Call,
    id: &TaskId,
    sent: &SentQuestion,
    request: &ConsultRequest,
) -> Result<ConsultReply> {
    let lacks_key = |error: &Error| error.code() == Code::ModelUnavailable;
    let answered = ask_on(call, &*call.named_machine().await?, id, sent, request).await;
    if call.machine.is_none() && answered.as_ref().is_err_and(lacks_key) {
        for link in call.hub.warm_machines().await?.iter().filter(|link| link.status().connection.is_some()) {
            match ask_on(call, link, id, sent, request).await {
                Err(error) if !error.is_in_doubt() && (lacks_key(&error) || crate::verbs::is_out_of_reach(&error)) => {}
                answered => return answered,
            }
        }
    }
    answered
}

/// The ledger learns the machine first, so that a later hub can ask it what the answer cost.
async fn ask_on(
    call: &Call,
    link: &Link,
    id: &TaskId,
    sent: &SentQuestion,
    request: &ConsultRequest,
) -> Result<ConsultReply> {
    call.hub.store.note_question(id, &link.alias, sent).await?;
    call.ask(link, request).await
}

pub(crate) async fn search(call: Arc<Call>, request: pb::WebSearchRequest) -> Result<pb::WebSearchReply> {
    request.checked_limit()?;
    let limited = |spend_limit| pb::WebSearchRequest { spend_limit, ..request };
    read_web(call, WebTool::Search, limited, |reply| reply.safety.as_ref()).await
}

pub(crate) async fn fetch(call: Arc<Call>, request: pb::WebFetchRequest) -> Result<pb::WebPage> {
    page_url(&request.url)?;
    let limited = |spend_limit| pb::WebFetchRequest { spend_limit, ..request };
    read_web(call, WebTool::Fetch, limited, |page| page.safety.as_ref()).await
}

pub(crate) async fn browse(call: Arc<Call>, request: pb::WebBrowseRequest) -> Result<pb::WebPage> {
    page_url(&request.url)?;
    let limited = |spend_limit| pb::WebBrowseRequest { spend_limit, ..request };
    read_web(call, WebTool::Browse, limited, |page| page.safety.as_ref()).await
}

/// Pays for the safety check from the month's allowance. `limited` makes the request, given what is left of that.
async fn read_web<R: table::Call<Reply: Send + 'static> + Send + Sync + 'static>(
    call: Arc<Call>,
    tool: WebTool,
    limited: impl FnOnce(Option<u64>) -> R,
    safety: fn(&R::Reply) -> Option<&pb::Safety>,
) -> Result<R::Reply> {
    let (hub, link, settings) = (call.hub, call.named_machine().await?, Settings::read(&call.hub.home).await?);
    if link.is_local() {
        settings.require(tool)?;
    }
    let (allowance, id) = (Allowance::of(&settings, call.account())?, ids::fresh::<TaskId>());
    let model: String = settings.get(settings::SAFETY_MODEL)?.unwrap_or_default();
    let worst = settings.models()?.price(&model).map_or(allowance.per_consult, |price| price.cost(SAFETY_TOKENS));
    count_use(&call, tool, &settings).await?;
    if allowance.remaining(&hub.store.books(call.account()).await?) < worst {
        budget::reconcile(&call, call.account()).await?;
    }
    let left = allowance.remaining(&hub.store.books(call.account()).await?);
    let request = limited(Some(left));
    // A task of its own, so that a caller who hangs up is still charged, and only what it cost.
    let paid = tokio::spawn(async move {
        let _turn = hub.starts.lock(&id).await;
        hub.store.reserve(&id, "", (Purchase::Consult, worst.min(left)), allowance).await?;
        let answered = call.ask(&link, &request).await;
        match answered.as_ref().ok().and_then(safety).map_or(0, |safety| safety.cost) {
            0 => hub.store.release(&id).await?,
            cost => drop(hub.store.note_spending(&id, Some(cost), true).await?),
        }
        answered
    });
    paid.await.map_err(Error::internal)?
}

/// A call counts before it is made, and is not given back if it fails.
async fn count_use(call: &Call, tool: WebTool, settings: &Settings) -> Result<()> {
    let limit = settings.get(settings::WEB_USES_PER_DAY.of(tool.name()))?;
    if call.hub.store.count_web_use(call.account(), tool, limit).await? {
        return Ok(());
    }
    audit::record(&call.hub.home, "quota_exceeded", json!({"member": call.member, "tool": tool.name()})).await;
    let message = format!("today's {limit} calls of web-{} are used up, until midnight in UTC", tool.name());
    Err(Error::new(Code::QuotaExceeded, message))
}
