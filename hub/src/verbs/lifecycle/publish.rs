use rove_proto::pb::{PublishReply, PublishRequest};

use crate::features::remote_workspace::reads::note_pull;
use crate::verbs::prelude::*;

pub(crate) async fn publish(call: Arc<Call>, request: PublishRequest) -> Result<PublishReply> {
    let mut published = rpc::decode(&pass_on(&call).await?)?;
    note_pull(&call, &request.task_id, &mut published).await;
    Ok(published)
}
