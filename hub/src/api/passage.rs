//! The `Passage` service, which this machine's node calls for other machines' hubs.

use tonic::{Request, Response, Streaming};

use super::hub_service::{HubService, Replies, Reply};
use crate::api::prelude::*;

#[tonic::async_trait]
impl pb::passage_server::Passage for HubService {
    type OpenPassageStream = Replies<pb::PassageBytes>;

    async fn list_neighbours(&self, _: Request<pb::ListNeighboursRequest>) -> Reply<pb::Neighbours> {
        Ok(Response::new(pb::Neighbours { machines: self.hub.fleet.neighbours().await? }))
    }

    async fn open_passage(&self, sent: Request<Streaming<pb::PassageBytes>>) -> Reply<Self::OpenPassageStream> {
        Ok(Response::new(self.hub.fleet.pass_bytes(sent.into_inner()).await?.map(Ok).boxed()))
    }
}
