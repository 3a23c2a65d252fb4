use super::salvage_list::locate;
use crate::verbs::prelude::*;

pub(crate) async fn salvage_drop(call: Arc<Call>, request: pb::SalvageDropRequest) -> Result<pb::SalvageDropReply> {
    let (link, id, repo) = locate(&call, &request.id, request.repo).await?;
    call.ask(&link, &pb::SalvageDropRequest { id, repo }).await
}
