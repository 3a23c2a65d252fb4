use crate::api::verbs::prelude::*;
use crate::api::verbs::reports::find;
use crate::features::routines;

pub(crate) async fn attention_dismiss(
    Call { core, .. }: Call,
    request: pb::AttentionDismissRequest,
) -> Result<pb::AttentionDismissReply> {
    let id = request.delivery;
    let reply =
        |task_id, dismissed| pb::AttentionDismissReply { ok: true, task_id, delivery_id: id.clone(), dismissed };
    if let Some(dismissed) = routines::dismiss(core, &id).await? {
        return Ok(reply(String::new(), dismissed));
    }
    if let Some(task) = core.store.holder(&id).filter(|task| task.supervision.deliveries.get(&id).is_none()) {
        let id = id.clone();
        if core.store.supervise(&task.id, move |it| it.unsent.dismiss(&id)).await? {
            return Ok(reply(task.id.to_string(), true));
        }
    }
    let (task, delivery) = find(core, &id)?;
    let dismissed = core.store.supervise(&task.id, move |it| it.deliveries.dismiss(delivery.id.as_str())).await?;
    Ok(reply(task.id.to_string(), dismissed))
}
