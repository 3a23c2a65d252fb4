use super::queue_list::item;
use crate::api::verbs::prelude::*;
use crate::tasks::session::queue::{self, QueueEdit};

pub(crate) async fn queue_edit(call: Call, request: pb::QueueEditRequest) -> Result<pb::QueueEditReply> {
    check_prompt("queue-edit", &request.prompt)?;
    let refused = |reason: &str| pb::QueueEditReply { edited: false, item: None, reason: Some(reason.to_owned()) };
    Ok(match queue::amend(call.core, &request.id, Some((call.author(), request.prompt))).await? {
        QueueEdit::Made(key, held) => pb::QueueEditReply { edited: true, item: Some(item(&key, &held)), reason: None },
        QueueEdit::NotFound => refused("not-found"),
        QueueEdit::Pasting => refused("pasting"),
    })
}
