use rove_proto::research::WebTool;

use super::payer;
use crate::api::verbs::prelude::*;
use crate::features::research;

pub(crate) async fn web_browse(call: Call, request: pb::WebBrowseRequest) -> Result<pb::WebPage> {
    research::read(call.core, &payer(&call, request.spend_limit), WebTool::Browse, &request.url).await
}
