use rove_proto::research::{WebTool, page_url};

use super::web_budget::read_web;
use crate::verbs::prelude::*;

pub(crate) async fn web_browse(
    call: Arc<Call>,
    request: pb::WebBrowseRequest,
    budget: &'static Budget,
) -> Result<pb::WebPage> {
    page_url(&request.url)?;
    let limited = |spend_limit| pb::WebBrowseRequest { spend_limit, ..request };
    read_web(call, budget, WebTool::Browse, limited, |page| page.safety.as_ref()).await
}
