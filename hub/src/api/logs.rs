//! Passes `rove daemon logs` on to the machine that it names.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use rove_proto::pb::logs_client::LogsClient;
use rove_proto::{Error, pb};
use tonic::{Request, Response, Status};

use crate::api::hub_service::Server;
use crate::fleet::resend;

#[tonic::async_trait]
impl pb::logs_server::Logs for Server {
    type ReadStream = BoxStream<'static, Result<pb::LogLines, Status>>;

    async fn read(&self, request: Request<pb::LogsRequest>) -> Result<Response<Self::ReadStream>, Status> {
        let request = request.into_inner();
        let link = self.0.machine(&request.machine).await?;
        let open = |connection: std::sync::Arc<crate::fleet::connection::Connection>| {
            let request = request.clone();
            async move { LogsClient::new(connection.channel.clone()).read(request).await }
        };
        let lines = resend::read(&link, open).await?.into_inner();
        let explain = move |status: Status| {
            let dropped = || link.unreachable(Some(Error::new(link.code_for_silence(), status.message())));
            Status::from(Error::carried_by(&status).unwrap_or_else(dropped))
        };
        Ok(Response::new(lines.map(move |lines| lines.map_err(&explain)).boxed()))
    }
}
