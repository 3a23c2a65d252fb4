//! The host's gRPC services.

use futures_util::stream::BoxStream;
use rove_proto::pb::pty_host_server::{PtyHost, PtyHostServer};
use rove_proto::pb::terminal_input::Input;
use rove_proto::pb::terminal_server::{Terminal, TerminalServer};
use rove_runtime::prelude::*;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::host::Host;
use crate::renewal::{PROTOCOL, Renewal};
use crate::tail::Tail;
use crate::{follow, layout, paste, ring, viewer};

const MAX_HOOK_BYTES: usize = 16 << 10;

type Reply<T> = Result<Response<T>, Status>;

pub(super) fn routes(host: &Arc<Host>, renewal: &Arc<Renewal>) -> Routes {
    let service = || Service { host: host.clone(), renewal: renewal.clone(), _caller: renewal.callers.subscribe() };
    let sessions = PtyHostServer::new(service()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    let terminals = TerminalServer::new(service()).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES);
    Routes::new(sessions).add_service(terminals)
}

struct Service {
    host: Arc<Host>,
    renewal: Arc<Renewal>,
    /// Dropped with the last connection, once no more are accepted.
    _caller: tokio::sync::watch::Receiver<()>,
}

/// Runs `change` as its own task, because a handler is dropped when its caller leaves.
async fn to_completion<T: Send + 'static>(change: impl Future<Output = T> + Send + 'static) -> Result<T> {
    tokio::spawn(change).await.map_err(Error::internal)
}

#[tonic::async_trait]
impl PtyHost for Service {
    type FollowStream = BoxStream<'static, Result<pb::SessionUpdate, Status>>;

    async fn start(&self, request: Request<pb::StartRequest>) -> Reply<pb::SessionInfo> {
        let session = to_completion(self.host.clone().start(request.into_inner())).await??;
        Ok(Response::new(session.info().await))
    }

    async fn list_sessions(&self, request: Request<pb::ListSessionsRequest>) -> Reply<pb::SessionList> {
        let tasks = request.into_inner().task_ids;
        let mut list = pb::SessionList { protocol: PROTOCOL, pid: std::process::id(), ..Default::default() };
        for session in self.host.sessions() {
            if session.state().screen.is_some() {
                list.ring_bytes += session.state().ring.len() as u64;
                list.ring_capacity_bytes += ring::CAPACITY as u64;
            }
            if tasks.is_empty() || tasks.iter().any(|task| task == session.task()) {
                list.sessions.push(session.info().await);
            }
        }
        Ok(Response::new(list))
    }

    async fn follow(&self, request: Request<pb::FollowRequest>) -> Reply<Self::FollowStream> {
        let pb::FollowRequest { key, after_hook } = request.into_inner();
        Ok(Response::new(follow::follow(self.host.session(&key)?, after_hook).map(Ok).boxed()))
    }

    async fn paste(&self, request: Request<pb::PasteRequest>) -> Reply<pb::PasteReply> {
        let session = self.host.session(&request.get_ref().key)?;
        Ok(Response::new(to_completion(paste::paste(session, request.into_inner())).await?))
    }

    async fn recall_paste(&self, request: Request<pb::PasteRequest>) -> Reply<pb::PasteReply> {
        let session = self.host.session(&request.get_ref().key)?;
        let earlier = session.pastes.lock().await.iter().find(|(id, _)| *id == request.get_ref().id).map(|it| it.1);
        Ok(Response::new(earlier.map(|reply| pb::PasteReply { repeated: true, ..reply }).unwrap_or_default()))
    }

    async fn press(&self, request: Request<pb::PressRequest>) -> Reply<pb::Pressed> {
        let session = self.host.session(&request.get_ref().key)?;
        Ok(Response::new(pb::Pressed { written: to_completion(paste::press(session, request.into_inner())).await? }))
    }

    async fn screen(&self, request: Request<pb::ScreenRequest>) -> Reply<pb::Lines> {
        let session = self.host.session(&request.get_ref().key)?;
        // The keys are counted before the screen is read, so that no counted key is newer than the screen.
        let info = Some(session.info().await);
        let Tail { lines, truncated } = session.screen_lines();
        let layout = session.state().screen.as_ref().map(layout::layout);
        Ok(Response::new(pb::Lines { lines, truncated, info, next: None, layout }))
    }

    async fn close_dialog(&self, request: Request<pb::CloseDialogRequest>) -> Reply<pb::DialogClosed> {
        let session = self.host.session(&request.get_ref().key)?;
        session.update(|state| state.answers += u64::from(state.draft.close_dialog(request.get_ref().opened_at)));
        Ok(Response::new(pb::DialogClosed {}))
    }

    async fn tail(&self, request: Request<pb::TailRequest>) -> Reply<pb::Lines> {
        let session = self.host.readable(&request.get_ref().key).await?;
        Ok(Response::new(session.page(request.get_ref()).await?))
    }

    async fn hook(&self, request: Request<pb::HookRequest>) -> Reply<pb::Hooked> {
        let caller = rpc::peer_pid(&request);
        let pb::HookRequest { key, payload, sender_pid } = request.into_inner();
        if payload.len() > MAX_HOOK_BYTES {
            return Err(Error::internal(format!("a hook's payload may have {MAX_HOOK_BYTES} bytes at most")).into());
        }
        let session = self.host.session_once_started(&key).await?;
        if let Some(ancestors) = session.ancestors(sender_pid.unwrap_or(caller)).await? {
            session.push_hook(pb::HookEvent { payload, ancestors, ..Default::default() });
        }
        Ok(Response::new(pb::Hooked {}))
    }

    async fn holds(&self, request: Request<pb::HoldsRequest>) -> Reply<pb::HoldsReply> {
        let pb::HoldsRequest { key, pid } = request.into_inner();
        Ok(Response::new(pb::HoldsReply { holds: self.host.holds(&key, pid).await? }))
    }

    async fn strays(&self, request: Request<pb::StraysRequest>) -> Reply<pb::StraysReply> {
        Ok(Response::new(pb::StraysReply { count: self.host.clone().strays(&request.get_ref().key).await? }))
    }

    async fn end(&self, request: Request<pb::EndRequest>) -> Reply<pb::Ended> {
        to_completion(self.host.clone().end(request.into_inner())).await??;
        Ok(Response::new(pb::Ended {}))
    }

    async fn renew(&self, request: Request<pb::RenewRequest>) -> Reply<pb::Renewing> {
        Ok(Response::new(pb::Renewing { will_renew: self.renewal.ask(request.get_ref().protocol) }))
    }
}

#[tonic::async_trait]
impl Terminal for Service {
    type AttachStream = BoxStream<'static, Result<pb::TerminalOutput, Status>>;

    async fn attach(&self, request: Request<Streaming<pb::TerminalInput>>) -> Reply<Self::AttachStream> {
        let mut inputs = request.into_inner();
        let Some(Input::Open(open)) = inputs.message().await?.and_then(|first| first.input) else {
            return Err(Error::internal("a terminal's first input has to be `open`").into());
        };
        let session = self.host.session(&ids::session_key(&open.task_id, &open.tab_id))?;
        Ok(Response::new(viewer::attach(session, open, inputs)?.map(Ok).boxed()))
    }
}
