use rove_proto::research::WebTool;

use super::payer;
use crate::api::verbs::prelude::*;
use crate::features::research;

pub(crate) async fn web_fetch(call: Call, request: pb::WebFetchRequest) -> Result<pb::WebPage> {
    research::read(call.core, &payer(&call, request.spend_limit), WebTool::Fetch, &request.url).await
}
