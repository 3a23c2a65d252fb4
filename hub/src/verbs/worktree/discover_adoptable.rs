use crate::verbs::prelude::*;

pub(crate) async fn discover_adoptable(
    call: Arc<Call>,
    request: pb::DiscoverAdoptableRequest,
) -> Result<pb::DiscoverAdoptableReply> {
    let (link, repo) = machine_with_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &pb::DiscoverAdoptableRequest { repo: repo.unwrap_or_default() }).await
}
