//! The `Handover` service, through which a hub drives the steps of a move.

use futures_util::{TryStreamExt, stream};

use crate::api::server::detached;
use crate::api::services::prelude::*;
use crate::features::moving::{MoveTicket, arrival, departure, move_group, transfer_file};

const TO_LEAVE: [Class; 3] = [Class::Read, Class::Lifecycle, Class::Transfer];
const TO_ARRIVE: [Class; 2] = [Class::Create, Class::Transfer];

impl Server {
    async fn admit_move(&self, classes: &[Class], ticket: Option<pb::MoveTicket>) -> Result<MoveTicket> {
        for class in classes {
            self.admit(*class).await?;
        }
        MoveTicket::read(ticket).inspect(|ticket| rpc::record_task(ticket.leader.as_str()))
    }

    /// The steps for one task run one at a time, and each to its end even if the link drops.
    async fn step<T: Send + 'static>(
        &self,
        ticket: &MoveTicket,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Reply<T> {
        let core = self.core;
        let key = RequestId::from(format!("move/{}", ticket.leader));
        let in_turn = async move {
            let _turn = core.locks.requests.lock(&key).await;
            work.await
        };
        Ok(Response::new(detached(in_turn).await?))
    }
}

#[tonic::async_trait]
impl pb::handover_server::Handover for Server {
    type ReadParcelStream = Replies<pb::TransferChunk>;

    async fn survey(&self, request: Request<pb::Departure>) -> Reply<pb::TransferSummary> {
        let request = request.into_inner();
        let ticket = self.admit_move(&TO_LEAVE, request.ticket.clone()).await?;
        Ok(Response::new(move_group::survey(self.core, &ticket.leader, &request).await?))
    }

    async fn freeze(&self, request: Request<pb::Departure>) -> Reply<pb::TransferSummary> {
        let request = request.into_inner();
        let ticket = self.admit_move(&TO_LEAVE, request.ticket.clone()).await?;
        self.step(&ticket, departure::freeze(self.core, ticket.clone(), request)).await
    }

    async fn read_parcel(&self, request: Request<pb::TransferFile>) -> Reply<Self::ReadParcelStream> {
        let pb::TransferFile { ticket, number, size } = request.into_inner();
        let ticket = self.admit_move(&TO_LEAVE, ticket).await?;
        let chunks = transfer_file::read(departure::file_to_send(self.core, &ticket, number).await?, size);
        replies(self.guard(Class::Transfer, chunks.map_ok(|data| pb::TransferChunk { file: None, data })))
    }

    async fn write_parcel(&self, chunks: Request<Streaming<pb::TransferChunk>>) -> Reply<pb::StepTaken> {
        let mut chunks = chunks.into_inner();
        let first = chunks.message().await?.unwrap_or_default();
        let pb::TransferFile { ticket, number, size } = first.file.unwrap_or_default();
        let ticket = self.admit_move(&TO_ARRIVE, ticket).await?;
        let data = stream::iter([first.data]).chain(self.guard_input(Class::Transfer, chunks).map(|chunk| chunk.data));
        let stored = transfer_file::store(&transfer_file::file(self.core, &ticket, number), size, data.boxed()).await;
        self.readmit(Class::Transfer).await.and(stored)?;
        Ok(Response::new(pb::StepTaken {}))
    }

    async fn stage_copy(&self, request: Request<pb::Staging>) -> Reply<pb::StepTaken> {
        let pb::Staging { ticket, repos } = request.into_inner();
        let ticket = self.admit_move(&TO_ARRIVE, ticket).await?;
        self.step(&ticket, arrival::stage(self.core, ticket.clone(), repos)).await
    }

    async fn commit(&self, ticket: Request<pb::MoveTicket>) -> Reply<pb::StepTaken> {
        let ticket = self.admit_move(&TO_LEAVE, Some(ticket.into_inner())).await?;
        self.step(&ticket, departure::commit(self.core, ticket.clone())).await
    }

    async fn activate(&self, request: Request<pb::Activation>) -> Reply<pb::Arrived> {
        let pb::Activation { ticket, workers } = request.into_inner();
        let ticket = self.admit_move(&TO_ARRIVE, ticket).await?;
        self.step(&ticket, arrival::activate(self.core, ticket.clone(), workers)).await
    }

    async fn release(&self, ticket: Request<pb::MoveTicket>) -> Reply<pb::Released> {
        let ticket = self.admit_move(&TO_LEAVE, Some(ticket.into_inner())).await?;
        self.step(&ticket, departure::release(self.core, ticket.clone())).await
    }

    // `abort` and `discard` only undo, so they do not need `transfer`. Denying it mid-move leaves no task frozen.
    async fn abort(&self, ticket: Request<pb::MoveTicket>) -> Reply<pb::Aborted> {
        let ticket = self.admit_move(&[Class::Lifecycle], Some(ticket.into_inner())).await?;
        self.step(&ticket, departure::abort(self.core, ticket.clone())).await
    }

    async fn discard(&self, ticket: Request<pb::MoveTicket>) -> Reply<pb::StepTaken> {
        let ticket = self.admit_move(&[Class::Create], Some(ticket.into_inner())).await?;
        self.step(&ticket, arrival::discard(self.core, ticket.clone())).await
    }
}
