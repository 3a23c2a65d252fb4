//! Serves this machine's logs to a hub.

use crate::api::services::prelude::*;

#[tonic::async_trait]
impl pb::logs_server::Logs for Server {
    type ReadStream = Replies<pb::LogLines>;

    async fn read(&self, request: Request<pb::LogsRequest>) -> Reply<Self::ReadStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, rove_runtime::logs::read(&self.core.home, request.into_inner())))
    }
}
