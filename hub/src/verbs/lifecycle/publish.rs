use std::sync::Arc;

use rove_proto::pb::{PublishReply, PublishRequest};
use rove_proto::{Result, rpc};

use crate::call::Call;
use crate::features::remote_workspace::reads::note_pull;

pub(crate) async fn publish(call: Arc<Call>, request: PublishRequest) -> Result<PublishReply> {
    let mut published = rpc::decode(&call.pass_on().await?)?;
    note_pull(&call, &request.task_id, &mut published).await;
    Ok(published)
}
