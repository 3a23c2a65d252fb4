use rove_proto::pb::{AddReply, AddRequest, WorkitemStartRequest};

use crate::features::remote_workspace::RemoteWorkspaces;
use crate::features::routing::pass_on_by_repo;
use crate::verbs::create::add::add;
use crate::verbs::prelude::*;

pub(crate) async fn workitem_start(
    call: Arc<Call>,
    request: WorkitemStartRequest,
    workspaces: &'static RemoteWorkspaces,
) -> Result<AddReply> {
    let WorkitemStartRequest {
        repo, number, vendor, base_branch, queue, land, no_check, push, publish, queue_on, ..
    } = request;
    if !(queue || land || no_check || push || publish || queue_on.is_some()) {
        return rpc::decode(&pass_on_by_repo(&call).await?);
    }
    // The issue is read here, since the task belongs to the checkout here wherever it comes to run.
    let question = WorkitemStartRequest { repo, number, vendor, base_branch, only_request: true, ..Default::default() };
    let read = call.ask_as_step(call.fleet.local(), "read", &question).await?.request.unwrap_or_default();
    add(call, AddRequest { queue, land, no_check, push, publish, queue_on, engine_there: true, ..read }, workspaces)
        .await
}
