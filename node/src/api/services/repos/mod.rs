//! The `Repos` service, through which a hub finds repositories and copies commits between machines.

mod branches;
mod locate;

use futures_util::{TryStreamExt, stream};
use rove_git::Repo;
use rove_proto::pb::locate_frame::Frame;
use tokio_stream::wrappers::ReceiverStream;

use self::locate::locate;
use crate::api::server::{Origin, detached};
use crate::api::services::prelude::*;

impl Server {
    async fn open_repo(&self, pack: &pb::PackRequest) -> Result<Repo> {
        Repo::open(&self.core.git(&[]).await, pack.repo.as_ref()).await
    }
}

#[tonic::async_trait]
impl pb::repos_server::Repos for Server {
    type LocateStream = Replies<pb::LocateFrame>;
    type ReadPackStream = Replies<pb::PackChunk>;

    async fn locate(&self, request: Request<pb::LocateRequest>) -> Reply<Self::LocateStream> {
        let core = self.core;
        let mut request = request.into_inner();
        let creates = request.clone || matches!(request.repo, Some(pb::locate_request::Repo::Members(_)));
        let creates = creates || request.approved_init_script.is_some();
        self.admit(if creates { Class::Create } else { Class::Discover }).await?;
        if request.keep_for.is_some() {
            self.admit(Class::Transfer).await?;
        }
        request.caller = request.caller.filter(|_| self.origin == Origin::ThisMachine);
        let (frames, received) = mpsc::channel(16);
        let frame = |frame| pb::LocateFrame { frame: Some(frame) };
        // A clone goes on if the link drops, and the retry finds it.
        rove_runtime::background::detach(async move {
            let progress = |line: &str| drop(frames.try_send(Ok(frame(Frame::Progress(line.to_owned())))));
            let located = locate(core, request, progress).await;
            frames.send(located.map(|located| frame(Frame::Located(located)))).await
        });
        replies(ReceiverStream::new(received))
    }

    async fn read_pack(&self, request: Request<pb::PackRequest>) -> Reply<Self::ReadPackStream> {
        self.admit(Class::Transfer).await?;
        let request = request.into_inner();
        let pack = self.open_repo(&request).await?.read_pack(request.commit, request.haves.unwrap_or_default().commits);
        replies(self.guard(Class::Transfer, pack.map_ok(|data| pb::PackChunk { destination: None, data })))
    }

    async fn write_pack(&self, chunks: Request<Streaming<pb::PackChunk>>) -> Reply<pb::PackWritten> {
        self.admit(Class::Transfer).await?;
        let mut chunks = chunks.into_inner();
        let first = chunks.message().await?.unwrap_or_default();
        let destination = first.destination.ok_or_else(|| Error::internal("the pack has no destination"))?;
        let pack = stream::iter([first.data]).chain(self.guard_input(Class::Transfer, chunks).map(|chunk| chunk.data));
        let repo = self.open_repo(&destination).await?;
        let pack = pack.boxed();
        // Detached, so that if the link is cut, git still ends and its partial files are removed.
        let written = detached(async move { repo.write_pack(&destination.commit, pack).await }).await;
        self.readmit(Class::Transfer).await.and(written)?;
        Ok(Response::new(pb::PackWritten {}))
    }

    async fn branches(&self, request: Request<pb::BranchesRequest>) -> Reply<pb::TaskBranches> {
        self.admit(Class::Discover).await?;
        let core = self.core;
        let request = request.into_inner();
        let git = core.git(&[]).await;
        let branches = branches::branches(core, &git, &request.task_id, request.repo.as_deref()).await?;
        Ok(Response::new(pb::TaskBranches { branches }))
    }

    async fn require_rest(&self, request: Request<pb::RestRequest>) -> Reply<pb::AtRest> {
        self.admit(Class::Discover).await?;
        Ok(Response::new(branches::require_rest(self.core, request.into_inner()).await?))
    }

    async fn delete_copies(&self, request: Request<pb::CopiesRequest>) -> Reply<pb::DeletedCopies> {
        self.require_local()?;
        let request = request.into_inner();
        let repo = Repo::open(&self.core.git(&[]).await, request.repo.as_ref()).await?;
        let branches = crate::tasks::repos::copies::delete(&repo, &request.task_id).await?;
        Ok(Response::new(pb::DeletedCopies { branches }))
    }

    async fn earlier_reply(&self, request: Request<pb::EarlierReplyRequest>) -> Reply<pb::StoredReply> {
        self.require_local()?;
        let core = self.core;
        let id = request.into_inner().request_id.into();
        let _finished = core.locks.requests.lock(&id).await;
        Ok(Response::new(pb::StoredReply { reply: core.store.reply(id).await? }))
    }

    async fn set_primary(&self, request: Request<pb::PrimaryRequest>) -> Reply<pb::PrimaryReply> {
        self.require_local()?;
        Ok(Response::new(crate::tasks::repos::set_primary(self.core, request.into_inner()).await?))
    }
}
