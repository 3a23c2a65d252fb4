use crate::api::verbs::prelude::*;
use crate::features::routines::view;

pub(crate) async fn routine_list(call: Call, _: pb::RoutineListRequest) -> Result<pb::RoutineListReply> {
    let mut all = call.core.store.routines();
    all.sort_by_key(|routine| routine.created_at);
    let automations = all.iter().map(|it| view::routine(it, call.machine.as_deref())).collect();
    Ok(pb::RoutineListReply { automations, ..Default::default() })
}
