use crate::features::remote_workspace::reads::note_pull;
use crate::verbs::prelude::*;

pub(crate) async fn publish(call: Arc<Call>, request: pb::PublishRequest) -> Result<pb::PublishReply> {
    let mut published = rpc::decode(&pass_on(&call).await?)?;
    note_pull(&call, &request.task_id, &mut published).await;
    Ok(published)
}
