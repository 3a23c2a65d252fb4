use crate::api::verbs::prelude::*;
use crate::features::work_queue;

pub(crate) async fn work_pause(call: Call, _: pb::WorkPauseRequest) -> Result<pb::PauseReply> {
    set_paused(call, true).await
}

pub(super) async fn set_paused(call: Call, paused: bool) -> Result<pb::PauseReply> {
    let reply = pb::PauseReply { paused, waiting: work_queue::in_order(call.core).len() as u32, machine: call.machine };
    call.core.store.write(move |tx| tx.set_paused(paused).and_then(|()| tx.answer(&call.request, reply))).await
}
