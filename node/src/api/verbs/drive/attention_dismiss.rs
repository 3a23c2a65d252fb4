use rove_proto::{Result, pb};

use crate::api::verbs::Call;
use crate::api::verbs::reports::find;
use crate::features::routines;

pub(crate) async fn attention_dismiss(
    call: Call,
    request: pb::AttentionDismissRequest,
) -> Result<pb::AttentionDismissReply> {
    if let Some(dismissed) = routines::dismiss(call.core, &request.delivery).await? {
        return Ok(pb::AttentionDismissReply {
            ok: true,
            delivery_id: request.delivery,
            dismissed,
            ..Default::default()
        });
    }
    let id = request.delivery.clone();
    if let Some(task) = call.core.store.holder(&id).filter(|task| task.supervision.deliveries.get(&id).is_none()) {
        let dismissed = call.core.store.supervise(&task.id, move |it| it.unsent.dismiss(&id)).await?;
        if dismissed {
            let task_id = task.id.to_string();
            return Ok(pb::AttentionDismissReply { ok: true, task_id, delivery_id: request.delivery, dismissed });
        }
    }
    let (task, delivery) = find(call.core, &request.delivery)?;
    let dismissed = call.core.store.supervise(&task.id, move |it| it.deliveries.dismiss(delivery.id.as_str())).await?;
    Ok(pb::AttentionDismissReply { ok: true, task_id: task.id.to_string(), delivery_id: request.delivery, dismissed })
}
