use crate::api::verbs::prelude::*;
use crate::features::landing_queue::entries::refuse_if_landed;
use crate::model::landing_queue::EntryState;

pub(crate) async fn land_cancel(call: Call, request: pb::LandCancelRequest) -> Result<pb::LandCancelReply> {
    let (id, record): (TaskId, _) = (request.task_id.as_str().into(), call.request.clone());
    if let Ok(task) = call.core.store.task(id.as_str()) {
        tasks::refuse_if_waiting(&task)?;
    }
    let write = move |tx: &mut Tx<'_>| {
        refuse_if_landed(tx, &id)?;
        let absent = || Error::new(Code::WrongState, "the task is in no landing queue").task(&id);
        let mut entry = tx.entry(&id).ok_or_else(absent)?;
        entry
            .enter(EntryState::Dropped { reason: "it was taken out of the landing queue".to_owned(), has_lost: false });
        tx.put_entry(entry)?;
        tx.answer(&record, pb::LandCancelReply { ok: true, task_id: request.task_id })
    };
    call.core.store.write(write).await
}
