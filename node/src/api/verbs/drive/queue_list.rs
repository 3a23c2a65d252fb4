use crate::api::verbs::prelude::*;
use crate::model::HeldPrompt;
use crate::model::prompt::without_header;
use crate::tasks::session::queue;

pub(crate) async fn queue_list(call: Call, request: pb::QueueListRequest) -> Result<pb::QueueListReply> {
    let core = call.core;
    let mut tasks = call.task_or_all(request.task_id.as_deref())?;
    tasks.retain(|task| !task.supervision.queued.is_empty());
    let mut items = Vec::new();
    for tab in tasks.iter().flat_map(|task| core.store.tabs(&task.id)).collect::<Vec<_>>() {
        let queued = core.store.queued(&tab.key).await?;
        let first = core.store.task(tab.key.task.as_str()).ok().zip(queued.first());
        let obstacle = first.and_then(|(task, first)| task.supervision.unsent.obstacle_of(&first.prompt.id));
        let mut hindrance = queue::wait_reason(&tab, obstacle).map(variant_name);
        items.extend(queued.iter().map(|held| pb::QueueItem { last_error: hindrance.take(), ..item(&tab.key, held) }));
    }
    items.sort_by(|one, other| one.at.cmp(&other.at));
    Ok(pb::QueueListReply { items, ..Default::default() })
}

pub(crate) fn item(key: &TabKey, held: &HeldPrompt) -> pb::QueueItem {
    pb::QueueItem {
        id: held.queue_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        task_id: key.task.to_string(),
        tab_id: key.tab.to_string(),
        text: without_header(&held.prompt.text).to_owned(),
        expect_report: held.prompt.cover.report_request.is_some(),
        at: time::iso(held.at),
        ..Default::default()
    }
}
