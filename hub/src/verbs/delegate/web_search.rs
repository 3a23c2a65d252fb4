use rove_proto::research::WebTool;

use super::web_budget::read_web;
use crate::verbs::prelude::*;

pub(crate) async fn web_search(
    call: Arc<Call>,
    request: pb::WebSearchRequest,
    budget: &'static Budget,
) -> Result<pb::WebSearchReply> {
    request.checked_limit()?;
    let limited = |spend_limit| pb::WebSearchRequest { spend_limit, ..request };
    read_web(call, budget, WebTool::Search, limited, |reply| reply.safety.as_ref()).await
}
