use std::time::Duration;

use rove_proto::{Result, pb};
use tokio::time::timeout;

use crate::api::verbs::Call;
use crate::features::delegation::{self, find, view};
use crate::model::delegation::{Delegation, Ending};
use crate::store::Tx;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn cancel(call: Call, request: pb::TaskCancelRequest) -> Result<pb::TaskStatusReply> {
    let (node, task) = (call.node, find(call.node, &request.task_id).await?.task);
    let cancel = |it: &mut Delegation, _: &mut Tx<'_>| {
        if it.ending().is_none() {
            it.close(Ending::cancelled("cancelled", "The caller cancelled the task."));
        }
        Ok(())
    };
    node.store.change_delegation(&task, cancel).await?;
    // After that the reply says FINISHING, and the task goes on stopping.
    let _ = timeout(CANCEL_TIMEOUT, delegation::until(node, &task, Delegation::has_ended)).await;
    Ok(view::status(node, &find(node, &request.task_id).await?, call.machine))
}
