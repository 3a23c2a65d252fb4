use rove_proto::pb::{DiscoverAdoptableReply, DiscoverAdoptableRequest};

use crate::verbs::prelude::*;

pub(crate) async fn discover_adoptable(
    call: Arc<Call>,
    request: DiscoverAdoptableRequest,
) -> Result<DiscoverAdoptableReply> {
    let (link, repo) = machine_with_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &DiscoverAdoptableRequest { repo: repo.unwrap_or_default() }).await
}
