use rove_proto::research::{WebTool, page_url};

use super::web_budget::read_web;
use crate::verbs::prelude::*;

pub(crate) async fn web_fetch(
    call: Arc<Call>,
    request: pb::WebFetchRequest,
    budget: &'static Budget,
) -> Result<pb::WebPage> {
    page_url(&request.url)?;
    let limited = |spend_limit| pb::WebFetchRequest { spend_limit, ..request };
    read_web(call, budget, WebTool::Fetch, limited, |page| page.safety.as_ref()).await
}
