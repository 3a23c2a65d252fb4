//! The four steps of one move: freeze, stage, commit and activate. Each can be repeated, so a move is finished by
//! running it again from the start.

use std::sync::Arc;

use futures_util::StreamExt;
use rove_proto::pb::handover_client::HandoverClient;
use rove_proto::pb::{self, MoveReply};
use rove_proto::{Code, Error, Result};
use rove_runtime::fail_point;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Response, Status};

use super::{Move, destination, reply_routes};
use crate::call::Call;
use crate::features::repos::Checkout;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend::{self, LINK_TIMEOUT, refusal};

pub(crate) enum Ending {
    Moved(Box<MoveReply>),
    /// The task is the source's again.
    CalledOff(Error),
}

impl Ending {
    pub(crate) fn into_result(self) -> Result<MoveReply> {
        match self {
            Self::Moved(reply) => Ok(*reply),
            Self::CalledOff(cause) => Err(cause),
        }
    }
}

pub(crate) struct Handover<'a> {
    call: &'a Call,
    plan: Move,
    from: Arc<Link>,
    to: Arc<Link>,
}

pub(crate) fn client(connection: &Connection) -> HandoverClient<Channel> {
    HandoverClient::new(connection.channel.clone()).max_decoding_message_size(usize::MAX)
}

async fn step<Q: Clone, T, Sent>(
    link: &Link,
    request: Q,
    send: impl Fn(HandoverClient<Channel>, Q) -> Sent,
) -> Result<T>
where
    Sent: Future<Output = Result<Response<T>, Status>>,
{
    resend::read(link, |connection| send(client(&connection), request.clone())).await.map(Response::into_inner)
}

pub(crate) async fn abort(source: &Link, ticket: pb::MoveTicket) -> Result<pb::Aborted> {
    step(source, ticket, |mut node, it| async move { node.abort(it).await }).await
}

impl<'a> Handover<'a> {
    /// Writes the move down, before any step is sent.
    pub(crate) async fn open(call: &'a Call, plan: Move) -> Result<Self> {
        let (from, to) = (call.hub.machine(&plan.from).await?, call.hub.machine(&plan.to).await?);
        call.hub.store.note_move(&plan).await?;
        fail_point!("hub.move-noted");
        Ok(Self { call, plan, from, to })
    }

    /// An error means that the move is still open, and the task frozen.
    pub(crate) async fn run(&self) -> Result<Ending> {
        match self.up_to_commit().await {
            Ok(()) => self.go_forward().await,
            Err(cause) => self.call_off(Some(cause)).await,
        }
    }

    async fn freeze(&self, to_node: String) -> Result<pb::TransferSummary> {
        let ticket = Some(self.plan.ticket());
        let departure = pb::Departure { ticket, to_node, unattended: self.plan.unattended, cwd: None };
        step(&self.from, departure, |mut node, it| async move { node.freeze(it).await }).await
    }

    async fn up_to_commit(&self) -> Result<()> {
        let cargo = self.freeze(self.to.connection(None, LINK_TIMEOUT).await?.hello.node_id.clone()).await?;
        fail_point!("hub.move-frozen");
        if cargo.committed {
            return Ok(());
        }
        self.call.refresh_mirror(&self.from).await?;
        reply_routes::keep_open(self.call.hub, &self.from, &self.to, &cargo.task_ids).await?;
        let mut repos = Vec::new();
        for pack in &cargo.packs {
            repos.push(self.send_pack(pack).await?);
        }
        for (number, size) in (0..).zip(&cargo.parcel_sizes) {
            self.send_parcel(pb::TransferFile { ticket: Some(self.plan.ticket()), number, size: *size }).await?;
        }
        fail_point!("hub.move-sent");
        let staging = pb::Staging { ticket: Some(self.plan.ticket()), repos };
        step(&self.to, staging, |mut node, it| async move { node.stage_copy(it).await }).await?;
        fail_point!("hub.move-staged");
        step(&self.from, self.plan.ticket(), |mut node, it| async move { node.commit(it).await }).await.map(drop)
    }

    /// Returns the checkout that it went to.
    async fn send_pack(&self, pack: &pb::TransferPack) -> Result<String> {
        let wanted = Some(pack.commit.clone());
        let questions = pb::LocateRequest { wanted, clone: self.plan.clone, ..Default::default() };
        let located = destination::locate(self.call, &self.to, pack, questions).await?;
        let from = Checkout { link: self.from.clone(), path: pack.repo.clone() };
        let to = Checkout { link: self.to.clone(), path: located.path.unwrap_or_default() };
        if let Some(haves) = located.lacking {
            self.call.transfer(&from, &to, &pack.commit, haves).await?;
        }
        Ok(to.path)
    }

    /// A chunk at a time, at the pace of the slower side.
    async fn send_parcel(&self, parcel: pb::TransferFile) -> Result<()> {
        let (sender, receiver) =
            tokio::try_join!(self.from.connection(None, LINK_TIMEOUT), self.to.connection(None, LINK_TIMEOUT))?;
        let (chunks, outgoing) = mpsc::channel(2);
        let read = async {
            let chunks = chunks;
            let _ = chunks.send(pb::TransferChunk { file: Some(parcel.clone()), data: Vec::new() }).await;
            let mut incoming = client(&sender).read_parcel(parcel).await?.into_inner();
            while let Some(chunk) = incoming.next().await.transpose()?
                && chunks.send(chunk).await.is_ok()
            {}
            Ok(())
        };
        let write = async { client(&receiver).write_parcel(ReceiverStream::new(outgoing)).await.map(drop) };
        let explain = |link: &Link, connection: &Connection, status: Status| {
            let dropped = format!("the link to {} dropped: {}", link.alias, status.message());
            refusal(link, connection, &status).unwrap_or_else(|| Error::new(Code::TransferFailed, dropped))
        };
        // One that was cut short also fails where it arrives, so the sender's word comes first.
        let (read, written) = tokio::join!(read, write);
        read.map_err(|status| explain(&self.from, &sender, status))?;
        written.map_err(|status| explain(&self.to, &receiver, status))
    }

    /// Goes forward instead, if the source has committed.
    pub(crate) async fn call_off(&self, cause: Option<Error>) -> Result<Ending> {
        if abort(&self.from, self.plan.ticket()).await.map_err(|silence| self.left_open(silence))?.committed {
            return self.go_forward().await;
        }
        fail_point!("hub.move-aborted");
        // Only to read this write. The task is the source's whatever the mirror says.
        let _ = self.call.refresh_mirror(&self.from).await;
        match step(&self.to, self.plan.ticket(), |mut node, it| async move { node.discard(it).await }).await {
            Err(cause) if cause.code() != Code::InboundDenied => {
                tracing::warn!(machine = self.to.alias, "cannot discard the copy of a task yet: {cause}");
            }
            _ => self.call.hub.store.forget_move(&self.plan.id).await?,
        }
        let mut cause = cause.unwrap_or_else(|| Error::new(Code::TransferFailed, "the move was called off"));
        cause.message += &format!("; the task stays on {}", self.from.alias);
        Ok(Ending::CalledOff(cause.task(&self.plan.task)))
    }

    async fn go_forward(&self) -> Result<Ending> {
        fail_point!("hub.move-committed");
        let (cargo, arrived) = self.activate().await.map_err(|cause| self.left_open(cause))?;
        fail_point!("hub.move-activated");
        let mut reply = MoveReply {
            task_id: self.plan.task.clone(),
            moved: true,
            from: Some(self.from.alias.clone()),
            to: self.to.alias.clone(),
            epoch: arrived.epoch,
            tasks: arrived.tasks,
            ignored: cargo.ignored,
            warnings: arrived.warnings,
            ..Default::default()
        };
        match step(&self.from, self.plan.ticket(), |mut node, it| async move { node.release(it).await }).await {
            Ok(pb::Released { salvaged, discarded, warnings }) => {
                (reply.salvaged, reply.discarded) = (Some(pb::Names { names: salvaged }), discarded);
                reply.warnings.extend(warnings);
                fail_point!("hub.move-released");
                let _ = self.call.refresh_mirror(&self.from).await;
                self.call.hub.store.forget_move(&self.plan.id).await?;
            }
            Err(cause) => {
                let from = &self.from.alias;
                reply.warnings.push(format!("{from} keeps its frozen copy until it can be asked to drop it: {cause}"));
            }
        }
        Ok(Ending::Moved(Box::new(reply)))
    }

    async fn activate(&self) -> Result<(pb::TransferSummary, pb::Arrived)> {
        // Once committed, this only repeats what was sent.
        let cargo = self.freeze(String::new()).await?;
        self.call.refresh_mirror(&self.from).await?;
        let workers = reply_routes::keep_open(self.call.hub, &self.from, &self.to, &cargo.task_ids).await?;
        let activation = pb::Activation { ticket: Some(self.plan.ticket()), workers };
        let arrived = step(&self.to, activation, |mut node, it| async move { node.activate(it).await }).await?;
        // So that the task is in some mirror at every moment.
        self.call.refresh_mirror(&self.to).await?;
        Ok((cargo, arrived))
    }

    fn left_open(&self, cause: Error) -> Error {
        let Move { task, from, to, .. } = &self.plan;
        Error::new(Code::TaskMoving, format!("the move from {from} to {to} is not finished: {cause}"))
            .task(task)
            .hint("Nothing is lost. The hub goes on with it when both machines answer, and so does repeating the call.")
            .next(["api", "move", "--task-id", task, "--to", to])
            .with(|error| error.machine.clone_from(&cause.machine))
    }
}
