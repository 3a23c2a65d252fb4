use rove_proto::{Result, pb};

use super::queued::item;
use crate::api::verbs::Call;
use crate::tasks::session::queue;

pub(crate) async fn queue_list(Call { core, .. }: Call, request: pb::QueueListRequest) -> Result<pb::QueueListReply> {
    let mut tasks = match &request.task_id {
        Some(id) => vec![core.store.task(id)?],
        None => core.store.tasks(),
    };
    tasks.retain(|task| !task.supervision.queued.is_empty());
    let mut items = Vec::new();
    for tab in tasks.iter().flat_map(|task| core.store.tabs(&task.id)).collect::<Vec<_>>() {
        let queued = core.store.queued(&tab.key).await?;
        let task = core.store.task(tab.key.task.as_str());
        let obstacle = task
            .ok()
            .zip(queued.first())
            .and_then(|(task, first)| task.supervision.unsent.obstacle_of(&first.prompt.id));
        let mut hindrance = queue::hindrance(&tab, obstacle).map(str::to_owned);
        items.extend(queued.iter().map(|held| pb::QueueItem { last_error: hindrance.take(), ..item(&tab.key, held) }));
    }
    items.sort_by(|one, other| one.at.cmp(&other.at));
    Ok(pb::QueueListReply { items, ..Default::default() })
}
