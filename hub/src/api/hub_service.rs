//! The hub's socket: verbs, its own service, and terminals passed through.

use std::sync::Arc;
use std::time::Duration;

use async_stream::stream;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use rove_proto::pb::connect_frame::Frame;
use rove_proto::pb::front_end_update::Update;
use rove_proto::pb::hub_server::HubServer;
use rove_proto::pb::terminal_server::TerminalServer;
use rove_proto::{Code, Error, Result, pb, rpc, time};
use rove_runtime::daemon::{self, Daemon};
use tokio::net::UnixListener;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

pub(crate) use crate::api::terminal::attach;
use crate::api::{self, team};
use crate::call::Call;
use crate::dial::{Install, Route};
use crate::features::front_ends::feed;
use crate::features::team::{Member, config};
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend::LINK_TIMEOUT;
use crate::{Hub, verbs};

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct Server(pub &'static Hub);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) async fn serve(hub: &'static Hub, listener: UnixListener) -> Result<()> {
    let services = Routes::new(HubServer::new(Server(hub))).add_service(TerminalServer::new(Server(hub)));
    let services = services.add_service(pb::exec_server::ExecServer::new(Server(hub)));
    let services = services.add_service(pb::logs_server::LogsServer::new(Server(hub)));
    rpc::serve(listener, services, move |incoming| answer(hub, incoming, None)).await
}

/// Every call of a verb comes through here, by whichever transport.
pub(crate) async fn answer(
    hub: &'static Hub,
    incoming: rpc::Incoming,
    member: Option<Member>,
) -> Result<rpc::Outgoing> {
    let (verb, caller_left) = (incoming.verb, CancellationToken::new());
    let _caller_stays = caller_left.clone().drop_guard();
    let answer = rpc::traced(incoming, move |incoming| async move {
        let mut call = Call::admit(hub, incoming).await?;
        call.member = member;
        call.caller_left = caller_left;
        verbs::answer(call).await
    });
    let answer = hub.calls.measure(verb, answer);
    // A change may have steps on several machines, so it goes on when its caller hangs up.
    if verb.mutates { tokio::spawn(answer).await.map_err(Error::internal)? } else { answer.await }
}

pub(crate) async fn status(hub: &'static Hub) -> pb::DaemonStatus {
    let home = &hub.home;
    let is_linked = hub.local().connection(None, STATUS_TIMEOUT).await.is_ok();
    let socket = |daemon: Daemon| daemon.socket(home).to_string_lossy().into_owned();
    pb::DaemonStatus {
        daemon_pid: std::process::id(),
        node_pid: Daemon::Node.pid(home),
        pty_host_pid: Daemon::PtyHost.pid(home),
        rove_version: rove_proto::VERSION.to_owned(),
        uptime_ms: hub.started.elapsed().as_millis() as i64,
        started_at: time::iso(hub.started_at),
        attached_clients: Arc::strong_count(&hub.viewers) as u32 - 1,
        automation_hold: false,
        resident: true,
        task_count: is_linked.then(|| hub.local().read_mirror(|mirror| mirror.count())),
        home_dir: home.root().to_string_lossy().into_owned(),
        socket_path: home.socket(daemon::JSON_SOCKET).to_string_lossy().into_owned(),
        pty_socket_path: socket(Daemon::PtyHost),
        hub_socket_path: socket(Daemon::Hub),
        node_socket_path: socket(Daemon::Node),
        hostname: daemon::hostname(),
    }
}

async fn describe(hub: &Hub, link: Arc<Link>) -> Result<pb::Machine> {
    Ok(verbs::survey(hub, &[link]).await?.machines.swap_remove(0))
}

async fn registered(hub: &'static Hub, alias: &str) -> Result<Arc<Link>> {
    let link = hub.machine(alias).await?;
    if link.is_local() {
        return Err(Error::new(
            Code::UnknownMachine,
            "`local` is this machine, which is not one of the registered ones",
        ));
    }
    Ok(link)
}

async fn connect(
    hub: &'static Hub,
    request: pb::ConnectRequest,
    ticket: Option<String>,
    news: UnboundedSender<Frame>,
) -> Result<pb::Machine> {
    let install =
        request.install.clone().map(|executable| Install { executable, replace: request.new.is_none(), news });
    if let Some(new) = &request.new {
        let link = hub.register(request.alias, Route::parse(new)?, new.imported_from.clone(), ticket, install).await?;
        link.settled().await;
        return describe(hub, link).await;
    }
    let link = registered(hub, request.alias()).await?;
    let before = link.status().connection;
    if install.is_some() {
        let opened = Connection::open_after(install, hub, link.route.as_ref(), ticket).await?;
        // The link comes back by itself, unless signing in takes a person.
        if link.connection(before.as_ref(), LINK_TIMEOUT).await.is_err() {
            link.adopt(opened).await;
        }
    } else if before.is_none() {
        link.adopt(Connection::open(hub, link.route.as_ref(), ticket).await?).await;
    }
    link.connection(None, LINK_TIMEOUT).await?;
    describe(hub, link).await
}

#[tonic::async_trait]
impl pb::hub_server::Hub for Server {
    type FollowProgressStream = Replies<pb::Progress>;
    type ServeWebStream = Replies<pb::WebUpdate>;
    type ServeTeamStream = Replies<pb::WebUpdate>;
    type AttachFrontEndStream = Replies<pb::FrontEndUpdate>;
    type ConnectStream = Replies<pb::ConnectFrame>;

    async fn status(&self, _: Request<pb::StatusRequest>) -> Reply<pb::DaemonStatus> {
        Ok(Response::new(status(self.0).await))
    }

    async fn attach_front_end(&self, presence: Request<Streaming<pb::Presence>>) -> Reply<Self::AttachFrontEndStream> {
        let (hub, mut presence) = (self.0, presence.into_inner());
        let ((seat, cues), viewer) = (hub.audience.join(), hub.viewers.clone());
        let stays = async move {
            while let Ok(Some(presence)) = presence.message().await {
                seat.take(presence);
            }
            drop(viewer);
        };
        // In a task of its own, so that a front end that has stopped reading can still leave.
        let stays = tokio::spawn(stays);
        let news =
            stream::select(feed::follow(hub, None).map(Update::Fleet), ReceiverStream::new(cues).map(Update::Event));
        Ok(Response::new(news.map(|news| Ok(pb::FrontEndUpdate { update: Some(news) })).take_until(stays).boxed()))
    }

    async fn serve_web(&self, request: Request<pb::ServeWebRequest>) -> Reply<Self::ServeWebStream> {
        let news = api::web::serve(self.0, request.into_inner()).await?;
        Ok(Response::new(news.map(|news| Ok(pb::WebUpdate { update: Some(news) })).boxed()))
    }

    async fn serve_team(&self, request: Request<pb::ServeTeamRequest>) -> Reply<Self::ServeTeamStream> {
        let news = team::server::serve(self.0, request.into_inner().address).await?;
        Ok(Response::new(news.map(|news| Ok(pb::WebUpdate { update: Some(news) })).boxed()))
    }

    async fn examine_team(&self, _: Request<pb::ExamineTeamRequest>) -> Reply<pb::Findings> {
        Ok(Response::new(pb::Findings { findings: config::examine(self.0).await? }))
    }

    async fn get_metrics(&self, _: Request<pb::MetricsRequest>) -> Reply<pb::Metrics> {
        Ok(Response::new(pb::Metrics { text: crate::api::metrics::text(self.0).await? }))
    }

    async fn list_machines(&self, _: Request<pb::ListMachinesRequest>) -> Reply<pb::MachineList> {
        Ok(Response::new(verbs::survey(self.0, &self.0.warm_machines().await?).await?))
    }

    async fn connect(&self, request: Request<pb::ConnectRequest>) -> Reply<Self::ConnectStream> {
        let (hub, request) = (self.0, request.into_inner());
        if let Some(socket) = &request.agent_socket {
            rove_runtime::ssh_agent::note(&hub.home, socket.as_ref()).await;
        }
        let frames = stream! {
            let mut ticket = hub.questions.open();
            let id = request.interactive.then(|| ticket.id.clone());
            let (teller, mut news) = mpsc::unbounded_channel();
            let mut connecting = std::pin::pin!(connect(hub, request, id, teller));
            loop {
                let (frame, is_last) = tokio::select! {
                    biased;
                    Some(frame) = news.recv() => (Ok(frame), false),
                    Some(text) = ticket.questions.recv() => (Ok(Frame::Question(pb::AskpassPrompt { ticket: ticket.id.clone(), text })), false),
                    connected = &mut connecting => (connected.map(Frame::Connected), true),
                };
                yield frame.map(|frame| pb::ConnectFrame { frame: Some(frame) }).map_err(Status::from);
                if is_last {
                    break;
                }
            }
        };
        Ok(Response::new(frames.boxed()))
    }

    async fn examine_machine(&self, request: Request<pb::ExamineMachineRequest>) -> Reply<pb::Findings> {
        Ok(Response::new(pb::Findings {
            findings: crate::features::doctor::examine(self.0, request.into_inner()).await?,
        }))
    }

    async fn remove_machine(&self, request: Request<pb::RemoveMachineRequest>) -> Reply<pb::Machine> {
        let machine = describe(self.0, registered(self.0, &request.get_ref().alias).await?).await?;
        // After this nobody can say what its delegated tasks have cost.
        crate::features::delegation::budget::reconcile(&Call::own(self.0, &pb::BudgetStatusRequest {}).await?, None)
            .await?;
        self.0.unregister(machine.alias.clone()).await?;
        Ok(Response::new(machine))
    }

    async fn drain(&self, request: Request<pb::DrainRequest>) -> Reply<pb::Machine> {
        let link = self.0.machine(&request.get_ref().alias).await?;
        crate::features::drain::set(self.0, &link, request.get_ref().drained).await?;
        Ok(Response::new(describe(self.0, link).await?))
    }

    async fn follow_progress(&self, request: Request<pb::ProgressRequest>) -> Reply<Self::FollowProgressStream> {
        let (wanted, mut lines) = (request.into_inner().request_id, self.0.progress.subscribe());
        let own = stream! {
            loop {
                if let Ok((id, text)) = lines.recv().await && id.as_str() == wanted {
                    yield Ok(pb::Progress { text });
                }
            }
        };
        Ok(Response::new(own.boxed()))
    }

    async fn ask(&self, question: Request<pb::AskpassPrompt>) -> Reply<pb::AskpassAnswer> {
        let pb::AskpassPrompt { ticket, text } = question.into_inner();
        Ok(Response::new(pb::AskpassAnswer { text: self.0.questions.ask(&ticket, text).await?, ticket }))
    }

    async fn reply(&self, answer: Request<pb::AskpassAnswer>) -> Reply<pb::Replied> {
        let pb::AskpassAnswer { ticket, text } = answer.into_inner();
        self.0.questions.reply(&ticket, text)?;
        Ok(Response::new(pb::Replied {}))
    }
}
