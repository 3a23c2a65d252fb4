use rove_proto::pb::{AdoptReply, AdoptRequest};

use crate::verbs::prelude::*;

pub(crate) async fn adopt(call: Arc<Call>, request: AdoptRequest) -> Result<AdoptReply> {
    let (link, repo) = plan_by_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &AdoptRequest { repo: repo.unwrap_or_default(), ..request }).await
}
