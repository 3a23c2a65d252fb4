use rove_proto::pb::ui_event::Action;

use crate::api::verbs::prelude::*;

const MAX_LINE_CHARS: usize = 1_000;

pub(crate) async fn notify(call: Call, request: pb::NotifyRequest, front_ends: &FrontEnds) -> Result<pb::NotifyReply> {
    request.task_id.as_deref().map(|id| call.core.store.task(id)).transpose()?;
    check_length("notify", "body", request.body.as_deref(), MAX_LINE_CHARS)?;
    let toast = pb::NotifyRequest { title: one_line_title("notify", &request.title)?, ..request };
    Ok(pb::NotifyReply { ok: true, clients: front_ends.send_action(Action::Toast(toast), |_| true).len() as u32 })
}
