use crate::api::verbs::prelude::*;

pub(crate) async fn routine_delete(call: Call, request: pb::RoutineDeleteRequest) -> Result<pb::RoutineDeleteReply> {
    let write = move |tx: &mut Tx<'_>| {
        let deleted = tx.remove_routine(&request.id.into())?;
        tx.answer(&call.request, pb::RoutineDeleteReply { deleted })
    };
    call.core.store.write(write).await
}
