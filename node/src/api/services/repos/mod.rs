//! The `Repos` service.

pub(crate) mod branches;
pub(crate) mod locate;

use futures_util::{StreamExt, TryStreamExt, stream};
use rove_git::Repo;
use rove_proto::pb::locate_frame::Frame;
use rove_proto::{Error, Result, pb};
use rove_runtime::inbound::Class;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Streaming};

use self::locate::locate;
use crate::api::server::{Origin, Replies, Reply, Server, replies};

pub(crate) struct Service(pub Server);

impl Service {
    async fn open(&self, pack: &pb::PackRequest) -> Result<Repo> {
        Repo::open(&self.0.core.git(&[]).await, pack.repo.as_ref()).await
    }
}

#[tonic::async_trait]
impl pb::repos_server::Repos for Service {
    type LocateStream = Replies<pb::LocateFrame>;
    type ReadPackStream = Replies<pb::PackChunk>;

    async fn locate(&self, request: Request<pb::LocateRequest>) -> Reply<Self::LocateStream> {
        let (core, mut request) = (self.0.core, request.into_inner());
        let creates = request.clone || matches!(request.repo, Some(pb::locate_request::Repo::Members(_)));
        let creates = creates || request.approved_init_script.is_some();
        self.0.admit(if creates { Class::Create } else { Class::Discover }).await?;
        if request.keep_for.is_some() {
            self.0.admit(Class::Transfer).await?;
        }
        request.caller = request.caller.filter(|_| self.0.origin == Origin::ThisMachine);
        let (frames, received) = mpsc::channel(16);
        let frame = |frame| pb::LocateFrame { frame: Some(frame) };
        // A clone goes on if the link drops, and the retry finds it.
        tokio::spawn(async move {
            let progress = |line: &str| drop(frames.try_send(Ok(frame(Frame::Progress(line.to_owned())))));
            let located = locate(core, request, progress).await;
            frames.send(located.map(|located| frame(Frame::Located(located)))).await
        });
        replies(ReceiverStream::new(received))
    }

    async fn read_pack(&self, request: Request<pb::PackRequest>) -> Reply<Self::ReadPackStream> {
        self.0.admit(Class::Transfer).await?;
        let request = request.into_inner();
        let pack = self.open(&request).await?.read_pack(request.commit, request.haves.unwrap_or_default().commits);
        replies(self.0.guard(Class::Transfer, pack.map_ok(|data| pb::PackChunk { destination: None, data })))
    }

    async fn write_pack(&self, chunks: Request<Streaming<pb::PackChunk>>) -> Reply<pb::PackWritten> {
        self.0.admit(Class::Transfer).await?;
        let mut chunks = chunks.into_inner();
        let first = chunks.message().await?.unwrap_or_default();
        let destination = first.destination.ok_or_else(|| Error::internal("the pack has no destination"))?;
        let pack =
            stream::iter([first.data]).chain(self.0.guard_input(Class::Transfer, chunks).map(|chunk| chunk.data));
        let (repo, pack) = (self.open(&destination).await?, pack.boxed());
        // If the link is cut, this still waits for git to give up, and clears away what it wrote.
        let write = tokio::spawn(async move { repo.write_pack(&destination.commit, pack).await });
        let written = write.await.map_err(Error::internal)?;
        self.0.readmit(Class::Transfer).await.and(written)?;
        Ok(Response::new(pb::PackWritten {}))
    }

    async fn branches(&self, request: Request<pb::BranchesRequest>) -> Reply<pb::TaskBranches> {
        self.0.admit(Class::Discover).await?;
        let (core, request) = (self.0.core, request.into_inner());
        let git = core.git(&[]).await;
        let branches = branches::branches(core, &git, &request.task_id, request.repo.as_deref()).await?;
        Ok(Response::new(pb::TaskBranches { branches }))
    }

    async fn require_rest(&self, request: Request<pb::RestRequest>) -> Reply<pb::AtRest> {
        self.0.admit(Class::Discover).await?;
        Ok(Response::new(branches::require_rest(self.0.core, request.into_inner()).await?))
    }

    async fn delete_copies(&self, request: Request<pb::CopiesRequest>) -> Reply<pb::DeletedCopies> {
        self.0.require_local()?;
        let request = request.into_inner();
        let repo = Repo::open(&self.0.core.git(&[]).await, request.repo.as_ref()).await?;
        Ok(Response::new(pb::DeletedCopies {
            branches: crate::tasks::repos::copies::delete(&repo, &request.task_id).await?,
        }))
    }

    async fn earlier_reply(&self, request: Request<pb::EarlierReplyRequest>) -> Reply<pb::StoredReply> {
        self.0.require_local()?;
        let (core, id) = (self.0.core, request.into_inner().request_id.into());
        let _finished = core.locks.requests.lock(&id).await;
        Ok(Response::new(pb::StoredReply { reply: core.store.reply(id).await? }))
    }

    async fn set_primary(&self, request: Request<pb::PrimaryRequest>) -> Reply<pb::PrimaryReply> {
        self.0.require_local()?;
        Ok(Response::new(crate::tasks::repos::set_primary(self.0.core, request.into_inner()).await?))
    }
}
