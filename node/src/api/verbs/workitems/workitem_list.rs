use rove_git::github::issues;

use crate::api::verbs::prelude::*;

const MAX_LISTED: i32 = 1_000;

pub(crate) async fn workitem_list(call: Call, request: pb::WorkitemListRequest) -> Result<pb::WorkitemListReply> {
    if request.limit() > MAX_LISTED {
        return Err(Error::usage(Code::BadFlag, "workitem-list", format!("--limit is at most {MAX_LISTED}")));
    }
    let gh = Gh::in_repo(call.environment().await, &call.project(&request.repo).await?.root);
    Ok(pb::WorkitemListReply { items: issues::list(&gh, &request).await? })
}
