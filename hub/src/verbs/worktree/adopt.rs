use crate::verbs::prelude::*;

pub(crate) async fn adopt(call: Arc<Call>, request: pb::AdoptRequest) -> Result<pb::AdoptReply> {
    let (link, repo) = plan_by_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &pb::AdoptRequest { repo: repo.unwrap_or_default(), ..request }).await
}
