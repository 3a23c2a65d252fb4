//! `land --here` works on two machines, and neither node sees all of it. So the hub has `move` and `delete` wait for it.

use std::sync::Arc;

use rove_proto::Result;
use rove_proto::pb::{DeleteRequest, LandReply, LandRequest};

use crate::call::Call;

pub(crate) async fn land(call: Arc<Call>, request: LandRequest) -> Result<LandReply> {
    let (hub, task) = (call.hub, request.task_id.as_str());
    let _turn = match request.here && !request.dry_run {
        true => Some((hub.mover.hold(task).await, hub.landings.lock(&task.into()).await)),
        false => None,
    };
    super::land::land(call, request).await
}

pub(crate) async fn await_landings(call: &Call, request: &DeleteRequest) {
    let mut named: Vec<_> = request.task_id.iter().chain(&request.task_ids).cloned().collect();
    if let Some(group) = &request.group {
        for link in call.hub.machines().await.unwrap_or_default() {
            let members = |task: rove_proto::pb::Task| (task.group_id.as_ref() == Some(group)).then_some(task.id);
            named.extend(link.read_mirror(|mirror| mirror.tasks().filter_map(members).collect::<Vec<_>>()));
        }
    }
    for task in named {
        drop(call.hub.landings.lock(&task.into()).await);
    }
}
