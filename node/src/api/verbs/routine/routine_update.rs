use rove_proto::pb::{RoutineReply, RoutineUpdateRequest};
use rove_proto::{Code, Error, Result};

use super::routines::save;
use crate::api::verbs::Call;
use crate::model::Routine;

/// Two edits at once would each undo the other.
static EDITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(crate) async fn routine_update(call: Call, request: RoutineUpdateRequest) -> Result<RoutineReply> {
    let _turn = EDITING.lock().await;
    let mut routine = Routine::clone(&*call.core.store.routine(&request.id)?);
    if request == (RoutineUpdateRequest { id: request.id.clone(), ..Default::default() }) {
        return Err(Error::usage(Code::MissingFlag, "routine-update", "routine-update needs something to change"));
    }
    routine.owner = call.sender().filter(|_| request.notify()).or(routine.owner);
    save(&call, routine, request).await
}
