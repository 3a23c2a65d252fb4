//! Hands the `Passage` calls of another machine to this machine's hub, which alone knows the way to its neighbours.

use pb::passage_client::PassageClient;
use rove_proto::rpc::Dialled;
use rove_runtime::daemon::{Daemon, Inherit};
use tonic::transport::Channel;

use crate::api::services::prelude::*;

impl Server {
    async fn own_hub(&self) -> Result<PassageClient<Channel>> {
        self.admit(Class::Exec).await?;
        let socket = Daemon::Hub.reach(&self.core.home, Inherit::LoginOnly).await?;
        Ok(PassageClient::new(rpc::channel(socket, Dialled::Locally).await?))
    }
}

#[tonic::async_trait]
impl pb::passage_server::Passage for Server {
    type OpenPassageStream = Replies<pb::PassageBytes>;

    async fn list_neighbours(&self, request: Request<pb::ListNeighboursRequest>) -> Reply<pb::Neighbours> {
        Ok(Response::new(self.own_hub().await?.list_neighbours(request.into_inner()).await?.into_inner()))
    }

    async fn open_passage(&self, sent: Request<Streaming<pb::PassageBytes>>) -> Reply<Self::OpenPassageStream> {
        let received = self.own_hub().await?.open_passage(self.guard_input(Class::Exec, sent.into_inner())).await?;
        replies(self.guard(Class::Exec, rpc::until_error(received.into_inner()).map(Ok)))
    }
}
