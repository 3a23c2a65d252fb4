//! Passes `rx` through to the machine with the task's files. A command is sent once, whatever happens to the link.

use futures_util::TryStreamExt;
use rove_proto::pb::exec_client::ExecClient;
use rove_proto::pb::exec_input::Input;
use rove_proto::remote_workspace::{self, HEARTBEAT};
use tonic::{Request, Response, Status, Streaming};

use crate::api::hub_service::{HubService, Replies, Reply};
use crate::api::prelude::*;
use crate::fleet::resend::refusal;

#[tonic::async_trait]
impl pb::exec_server::Exec for HubService {
    type RunStream = Replies<pb::ExecOutput>;

    async fn run(&self, request: Request<Streaming<pb::ExecInput>>) -> Reply<Self::RunStream> {
        let (hub, mut input) = (self.hub, request.into_inner());
        let start = remote_workspace::first_input(&mut input).await?;
        let holder = hub.fleet.holder(&start.task_id).await?.ok_or_else(|| Error::task_not_found(&start.task_id))?;
        let link = hub.fleet.files_machine(holder, &start.task_id).await?;
        let connection = link.connect().await?;

        let (inputs, waiting) = mpsc::channel(1);
        tokio::spawn(forward(start, input, inputs));
        let output = ExecClient::new(connection.channel.clone()).run(ReceiverStream::new(waiting)).await;
        let explain = move |status: Status| {
            let dropped = || {
                let message = format!("the link to {} dropped, and the command may have run in part", link.alias);
                Error::new(Code::MachineUnreachable, message)
            };
            Status::from(refusal(&link, &connection, &status).unwrap_or_else(dropped))
        };
        Ok(Response::new(output.map_err(&explain)?.into_inner().map_err(explain).boxed()))
    }
}

/// Ends where the caller's stream does, which tells the node to end the command.
async fn forward(start: pb::ExecStart, mut input: Streaming<pb::ExecInput>, inputs: mpsc::Sender<pb::ExecInput>) {
    let mut next = pb::ExecInput::from(Input::Start(start));
    while inputs.send(next).await.is_ok() {
        next = match timeout(HEARTBEAT, input.next()).await {
            Ok(Some(Ok(given))) => given,
            Ok(_) => return,
            Err(_) => Input::Beat(true).into(),
        };
    }
}
