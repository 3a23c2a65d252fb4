//! The node's half of these verbs: it has the keys. A hub, or a sandbox's socket, has seen to budgets and quotas.

use std::time::Duration;

use rove_proto::consult::Question;
use rove_proto::research::WebTool;
use rove_proto::{Result, pb};
use rove_runtime::Settings;

use super::Call;
use crate::research::{self, Payer, model};

/// Within the 10 minutes that a change has.
const CONSULT_TIMEOUT: Duration = Duration::from_mins(9);

pub(super) async fn consult(Call { node, .. }: Call, request: pb::ConsultRequest) -> Result<pb::ConsultReply> {
    let (question, settings) = (Question::of(&request)?, Settings::read(&node.home).await?);
    let model::Answer { text, bill, is_cut, is_declined } =
        model::ask(node, &settings, request.model(), &question, CONSULT_TIMEOUT).await?;
    Ok(pb::ConsultReply {
        text,
        model: request.model().into(),
        usage: bill.as_ref().map(Into::into),
        truncated: is_cut,
        declined: is_declined,
        cost_usd: 0.0,
    })
}

pub(super) async fn search(call: Call, request: pb::WebSearchRequest) -> Result<pb::WebSearchReply> {
    research::search(call.node, &payer(&call, request.spend_limit), &request).await
}

pub(super) async fn fetch(call: Call, request: pb::WebFetchRequest) -> Result<pb::WebPage> {
    research::read(call.node, &payer(&call, request.spend_limit), WebTool::Fetch, &request.url).await
}

pub(super) async fn browse(call: Call, request: pb::WebBrowseRequest) -> Result<pb::WebPage> {
    research::read(call.node, &payer(&call, request.spend_limit), WebTool::Browse, &request.url).await
}

/// A child pays for itself, whatever limit its request names.
fn payer(call: &Call, spend_limit: Option<u64>) -> Payer {
    let caller = call.caller.verified.as_ref().and_then(|own| call.node.store.task(&own.task_id).ok());
    match caller.and_then(|task| task.site()) {
        Some(site) => Payer::Child(site.task()),
        None => Payer::Hub(spend_limit.unwrap_or(u64::MAX)),
    }
}
