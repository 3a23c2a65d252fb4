//! Passes a terminal through to the machine of its task.

use futures_util::stream::{self};
use rove_proto::pb::terminal_client::TerminalClient;
use tonic::{Request, Response, Streaming};

use crate::api::hub_service::{HubService, Replies, Reply};
use crate::api::prelude::*;
use crate::fleet::MIRROR_TIMEOUT;
use crate::fleet::resend::from_machine;

pub(crate) async fn attach(
    hub: &'static Hub,
    open: pb::OpenTerminal,
    input: impl Stream<Item = pb::TerminalInput> + Send + 'static,
) -> Result<Streaming<pb::TerminalOutput>> {
    let link = holder(hub, &open.task_id).await?;
    let channel = link.connect().await?.channel.clone();
    let first = pb::TerminalInput { input: Some(pb::terminal_input::Input::Open(open)) };
    let output = TerminalClient::new(channel).attach(stream::iter([first]).chain(input)).await;
    Ok(output.map_err(|status| from_machine(&link, link.stream_error(&status)))?.into_inner())
}

async fn holder(hub: &'static Hub, task: &str) -> Result<Arc<Link>> {
    if let Some(link) = hub.fleet.holder(task).await? {
        return Ok(link);
    }
    // While this machine's node is down, its mirror may have nothing.
    hub.fleet.local().connect().await?;
    hub.fleet.holder(task).await?.ok_or_else(|| Error::task_not_found(task))
}

/// A move ends a task's sessions too. This returns an error in that case, so that the viewer can attach
/// again.
async fn moved(hub: &'static Hub, link: &Link, task: &str) -> Option<Error> {
    let _ = timeout(MIRROR_TIMEOUT, link.refresh_mirror()).await;
    let is_under_way = |other: &Arc<Link>| !other.is_stale() && other.read_mirror(|mirror| mirror.is_moving(task));
    let machines = hub.fleet.cached_machines().await;
    (machines.iter().any(is_under_way) || link.successor(&machines, task).is_some())
        .then(|| Error::new(Code::TaskMoving, format!("the task {task} is moving to another machine")).task(task))
}

#[tonic::async_trait]
impl pb::terminal_server::Terminal for HubService {
    type AttachStream = Replies<pb::TerminalOutput>;

    async fn attach(&self, request: Request<Streaming<pb::TerminalInput>>) -> Reply<Self::AttachStream> {
        let (hub, mut input) = (self.hub, request.into_inner());
        let open = rpc::first_input(&mut input).await?;
        let task = open.task_id.clone();
        let link = holder(hub, &task).await?;
        // The viewer is counted first, since the PTY host may draw on its terminal before the answer arrives.
        let viewer = hub.viewers.clone();
        let mut output = match attach(hub, open, rpc::until_error(input)).await {
            Err(closed) if matches!(closed.code(), Code::TabNotFound | Code::TabRestored | Code::TaskNotFound) => {
                return Err(moved(hub, &link, &task).await.unwrap_or(closed).into());
            }
            output => output?,
        };
        let outputs = async_stream::try_stream! {
            let _viewer = viewer;
            let mut has_detached = false;
            while let Some(next) = output.message().await? {
                has_detached = next.detached;
                yield next;
            }
            if !has_detached {
                moved(hub, &link, &task).await.map_or(Ok(()), Err)?;
            }
        };
        Ok(Response::new(outputs.boxed()))
    }
}
