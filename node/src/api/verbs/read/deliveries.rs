use crate::api::verbs::prelude::*;
use crate::api::verbs::reports::view;

pub(crate) async fn deliveries(Call { core, .. }: Call, request: pb::DeliveriesRequest) -> Result<pb::DeliveriesReply> {
    let task = core.store.task(&request.task_id)?;
    let mut reports = core.store.reports(&task.id).await?;
    let newest = task.supervision.deliveries.newest_first().take(request.limit.map_or(usize::MAX, |n| n as usize));
    let deliveries = newest.map(|delivery| view(delivery, reports.remove(delivery.id.as_str()))).collect();
    Ok(pb::DeliveriesReply { task_id: request.task_id, deliveries })
}
