use std::sync::Arc;

use rove_proto::Result;
use rove_proto::pb::{AdoptReply, AdoptRequest, DiscoverAdoptableReply, DiscoverAdoptableRequest};

use crate::call::Call;

pub(crate) async fn discover(call: Arc<Call>, request: DiscoverAdoptableRequest) -> Result<DiscoverAdoptableReply> {
    let (link, repo) = call.machine_with_repo(Some(&request.repo)).await?;
    call.ask(&link, &DiscoverAdoptableRequest { repo: repo.unwrap_or_default() }).await
}

pub(crate) async fn adopt(call: Arc<Call>, request: AdoptRequest) -> Result<AdoptReply> {
    let (link, repo) = call.place_in_repo(Some(&request.repo)).await?;
    call.ask(&link, &AdoptRequest { repo: repo.unwrap_or_default(), ..request }).await
}
