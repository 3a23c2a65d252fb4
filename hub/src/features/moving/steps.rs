//! The four steps of one move: freeze, stage, commit and activate. Each can be repeated, so a move is finished by
//! running it again from the start.

use rove_proto::pb::MoveReply;
use tokio_stream::wrappers::ReceiverStream;

use super::{Move, destination, reply_routes};
use crate::features::prelude::*;
use crate::fleet::resend::refusal;

pub(crate) enum MoveOutcome {
    Moved(Box<MoveReply>),
    /// The source has the task again.
    CalledOff(Error),
}

pub(crate) struct MoveSteps<'a> {
    pub call: &'a Call,
    plan: Move,
    pub from: Arc<Link>,
    pub to: Arc<Link>,
}

pub(crate) async fn abort(source: &Link, ticket: pb::MoveTicket) -> Result<pb::Aborted> {
    source.rpc(ticket, async |to, it| to.move_steps().abort(it).await).await
}

impl<'a> MoveSteps<'a> {
    /// Records the move, before any step is sent.
    pub(crate) async fn open(call: &'a Call, plan: Move) -> Result<Self> {
        let (from, to) = (call.fleet.machine(&plan.from).await?, call.fleet.machine(&plan.to).await?);
        call.fleet.store.save_operation(&plan).await?;
        rpc::record_machine(&plan.from);
        fail_point!("hub.move-noted");
        Ok(Self { call, plan, from, to })
    }

    /// An error means that the move is still open, and the task frozen.
    pub(crate) async fn run(&self) -> Result<MoveOutcome> {
        match self.up_to_commit().await {
            Ok(()) => self.go_forward().await,
            Err(cause) => self.call_off(Some(cause)).await,
        }
    }

    async fn freeze(&self, to_node: String) -> Result<pb::TransferSummary> {
        let ticket = Some(self.plan.ticket());
        let departure = pb::Departure { ticket, to_node, unattended: self.plan.unattended, cwd: None };
        self.from.rpc(departure, async |to, it| to.move_steps().freeze(it).await).await
    }

    async fn up_to_commit(&self) -> Result<()> {
        let summary = self.freeze(self.to.node_id().await?).await?;
        fail_point!("hub.move-frozen");
        if summary.committed {
            return Ok(());
        }
        reply_routes::keep_open(self, &summary.task_ids).await?;
        let mut repos = Vec::new();
        for pack in &summary.packs {
            repos.push(self.send_pack(pack).await?);
        }
        for (number, size) in (0..).zip(&summary.parcel_sizes) {
            self.send_file(pb::TransferFile { ticket: Some(self.plan.ticket()), number, size: *size }).await?;
        }
        fail_point!("hub.move-sent");
        let staging = pb::Staging { ticket: Some(self.plan.ticket()), repos };
        self.to.rpc(staging, async |to, it| to.move_steps().stage_copy(it).await).await?;
        fail_point!("hub.move-staged");
        self.from.rpc(self.plan.ticket(), async |to, it| to.move_steps().commit(it).await).await.map(drop)
    }

    /// Returns the path of the checkout that the commits went to.
    async fn send_pack(&self, pack: &pb::TransferPack) -> Result<String> {
        let wanted = Some(pack.commit.clone());
        let questions = pb::LocateRequest { wanted, clone: self.plan.clone, ..Default::default() };
        let located = destination::locate(self.call, &self.to, pack, questions).await?;
        let from = Checkout { link: self.from.clone(), path: pack.repo.clone() };
        let to = Checkout { link: self.to.clone(), path: located.path.unwrap_or_default() };
        self.call.transfer(&from, &to, &pack.commit, located.lacking).await?;
        Ok(to.path)
    }

    /// Streams one transfer file at the pace of the slower side.
    async fn send_file(&self, file: pb::TransferFile) -> Result<()> {
        let (sender, receiver) = tokio::try_join!(self.from.connect(), self.to.connect())?;
        let (chunks, outgoing) = mpsc::channel(2);
        let read = async {
            let chunks = chunks;
            let _ = chunks.send(pb::TransferChunk { file: Some(file.clone()), data: Vec::new() }).await;
            let mut incoming = sender.move_steps().read_parcel(file).await?.into_inner();
            while let Some(chunk) = incoming.next().await.transpose()?
                && chunks.send(chunk).await.is_ok()
            {}
            Ok(())
        };
        let write = async { receiver.move_steps().write_parcel(ReceiverStream::new(outgoing)).await.map(drop) };
        let explain = |link: &Link, connection: &Connection, status: Status| {
            let dropped = format!("the link to {} dropped: {}", link.alias, status.message());
            refusal(link, connection, &status).unwrap_or_else(|| Error::new(Code::TransferFailed, dropped))
        };
        // A file that was cut short also fails where it arrives, so the sender's error is the one to report.
        let (read, written) = tokio::join!(read, write);
        read.map_err(|status| explain(&self.from, &sender, status))?;
        written.map_err(|status| explain(&self.to, &receiver, status))
    }

    /// Undoes the move. If the source has committed, the move is finished instead.
    pub(crate) async fn call_off(&self, cause: Option<Error>) -> Result<MoveOutcome> {
        if abort(&self.from, self.plan.ticket()).await.map_err(|silence| self.left_open(silence))?.committed {
            return self.go_forward().await;
        }
        fail_point!("hub.move-aborted");
        // A failure here is harmless: the source has the task whatever the mirror shows.
        let _ = self.from.refresh_mirror().await;
        match self.to.rpc(self.plan.ticket(), async |to, it| to.move_steps().discard(it).await).await {
            Err(cause) if cause.code() != Code::InboundDenied => {
                tracing::warn!(machine = self.to.alias, "cannot discard the copy of a task yet: {cause}");
            }
            _ => self.call.fleet.store.close_operation(&self.plan).await?,
        }
        let mut cause = cause.unwrap_or_else(|| Error::new(Code::TransferFailed, "the move was called off"));
        cause.message += &format!("; the task stays on {}", self.from.alias);
        Ok(MoveOutcome::CalledOff(cause.task(&self.plan.task)))
    }

    async fn go_forward(&self) -> Result<MoveOutcome> {
        fail_point!("hub.move-committed");
        let (summary, arrived) = self.activate().await.map_err(|cause| self.left_open(cause))?;
        fail_point!("hub.move-activated");
        let mut reply = MoveReply {
            task_id: self.plan.task.clone(),
            moved: true,
            from: Some(self.from.alias.clone()),
            to: self.to.alias.clone(),
            epoch: arrived.epoch,
            tasks: arrived.tasks,
            ignored: summary.ignored,
            warnings: arrived.warnings,
            ..Default::default()
        };
        match self.from.rpc(self.plan.ticket(), async |to, it| to.move_steps().release(it).await).await {
            Ok(pb::Released { salvaged, discarded, warnings }) => {
                (reply.salvaged, reply.discarded) = (Some(pb::Names { names: salvaged }), discarded);
                reply.warnings.extend(warnings);
                fail_point!("hub.move-released");
                let _ = self.from.refresh_mirror().await;
                self.call.fleet.store.close_operation(&self.plan).await?;
            }
            Err(cause) => {
                let from = &self.from.alias;
                reply.warnings.push(format!("{from} keeps its frozen copy until it can be asked to drop it: {cause}"));
            }
        }
        Ok(MoveOutcome::Moved(Box::new(reply)))
    }

    async fn activate(&self) -> Result<(pb::TransferSummary, pb::Arrived)> {
        // After the commit, a freeze only repeats the summary.
        let summary = self.freeze(String::new()).await?;
        let workers = reply_routes::keep_open(self, &summary.task_ids).await?;
        let activation = pb::Activation { ticket: Some(self.plan.ticket()), workers };
        let arrived = self.to.rpc(activation, async |to, it| to.move_steps().activate(it).await).await?;
        // The target's mirror shows the task before the source's drops it.
        self.to.refresh_mirror().await?;
        Ok((summary, arrived))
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
