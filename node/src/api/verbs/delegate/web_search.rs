use super::payer;
use crate::api::verbs::prelude::*;
use crate::features::research;

pub(crate) async fn web_search(call: Call, request: pb::WebSearchRequest) -> Result<pb::WebSearchReply> {
    research::search(call.core, &payer(&call, request.spend_limit), &request).await
}
