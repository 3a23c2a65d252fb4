//! Passes `rove daemon logs` on to the machine that it names.

use rove_proto::pb::logs_client::LogsClient;
use tonic::{Request, Response, Status};

use crate::api::hub_service::HubService;
use crate::api::prelude::*;

#[tonic::async_trait]
impl pb::logs_server::Logs for HubService {
    type ReadStream = BoxStream<'static, Result<pb::LogLines, Status>>;

    async fn read(&self, request: Request<pb::LogsRequest>) -> Result<Response<Self::ReadStream>, Status> {
        let request = request.into_inner();
        let link = self.hub.fleet.machine(&request.machine).await?;
        let lines = link.rpc(request, async |to, it| LogsClient::new(to.channel.clone()).read(it).await).await?;
        Ok(Response::new(lines.map(move |lines| lines.map_err(|status| link.stream_error(&status).into())).boxed()))
    }
}
