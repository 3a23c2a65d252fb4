use rove_proto::{Result, pb, time};

use super::{Call, check_prompt};
use crate::mail::without_header;
use crate::model::TabKey;
use crate::session::queue::{self, Amendment};
use crate::store::HeldPrompt;

pub(super) async fn list(Call { node, .. }: Call, request: pb::QueueListRequest) -> Result<pb::QueueListReply> {
    let mut tasks = match &request.task_id {
        Some(id) => vec![node.store.task(id)?],
        None => node.store.tasks(),
    };
    tasks.retain(|task| !task.supervision.queued.is_empty());
    let mut items = Vec::new();
    for tab in tasks.iter().flat_map(|task| node.store.tabs(&task.id)).collect::<Vec<_>>() {
        let queued = node.store.queued(&tab.key).await?;
        let task = node.store.task(tab.key.task.as_str());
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

pub(super) async fn edit(call: Call, request: pb::QueueEditRequest) -> Result<pb::QueueEditReply> {
    check_prompt("queue-edit", &request.prompt)?;
    let refused = |reason: &str| pb::QueueEditReply { edited: false, item: None, reason: Some(reason.to_owned()) };
    Ok(match queue::amend(call.node, &request.id, Some((call.author(), request.prompt))).await? {
        Amendment::Made(key, held) => pb::QueueEditReply { edited: true, item: Some(item(&key, &held)), reason: None },
        Amendment::NotFound => refused("not-found"),
        Amendment::Pasting => refused("pasting"),
    })
}

pub(super) async fn cancel(Call { node, .. }: Call, request: pb::QueueCancelRequest) -> Result<pb::QueueCancelReply> {
    Ok(pb::QueueCancelReply { cancelled: matches!(queue::amend(node, &request.id, None).await?, Amendment::Made(..)) })
}

fn item(key: &TabKey, held: &HeldPrompt) -> pb::QueueItem {
    pb::QueueItem {
        id: held.queue_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        task_id: key.task.to_string(),
        tab_id: key.tab.to_string(),
        text: without_header(&held.prompt.text).to_owned(),
        expect_report: held.prompt.cover.summons.is_some(),
        at: time::iso(held.at),
        machine: None,
        last_error: None,
    }
}
