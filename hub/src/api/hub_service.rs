//! The hub's gRPC server: verbs, machine management, and the terminal, exec and log services.

use futures_util::stream::{self, BoxStream};
use rove_proto::pb::connect_frame::Frame;
use rove_proto::pb::front_end_update::Update;
use tokio::net::UnixListener;
use tokio::sync::mpsc::UnboundedSender;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::{Hub, metrics, team, web};
use crate::api::prelude::*;
use crate::dial::{DialOptions, Install, Route};
use crate::features::askpass::Askpass;
use crate::features::delegation::budget::Budget;
use crate::features::drain::Drains;
use crate::features::front_ends::fleet_feed;
use crate::features::team::{Team, config};
use crate::features::{doctor, machine_status};
use crate::fleet::{Connection, LINK_TIMEOUT, Link};

#[derive(Clone, Copy)]
pub(crate) struct HubService {
    pub hub: &'static Hub,
    pub askpass: &'static Askpass,
    pub budget: &'static Budget,
    pub drains: &'static Drains,
    pub team: &'static Team,
}

pub(super) type Reply<T> = Result<Response<T>, Status>;
pub(super) type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) async fn serve(service: HubService, listener: UnixListener) -> Result<()> {
    let services = Routes::new(pb::hub_server::HubServer::new(service))
        .add_service(pb::terminal_server::TerminalServer::new(service))
        .add_service(pb::exec_server::ExecServer::new(service))
        .add_service(pb::logs_server::LogsServer::new(service))
        .add_service(pb::passage_server::PassageServer::new(service));
    rpc::serve(listener, services, move |incoming| service.hub.answer(incoming, None)).await
}

impl HubService {
    async fn describe(self, link: Arc<Link>) -> Result<pb::Machine> {
        Ok(machine_status::measure(self.hub.fleet, self.drains, &[link]).await?.machines.swap_remove(0))
    }

    async fn registered(self, alias: &str) -> Result<Arc<Link>> {
        let link = self.hub.fleet.machine(alias).await?;
        let message = match &link.route {
            None => "`local` is this machine, which is not one of the registered ones".to_owned(),
            Some(Route::Beyond { through, alias }) => format!("{alias} is registered on {through}, and not here"),
            Some(_) => return Ok(link),
        };
        Err(Error::new(Code::UnknownMachine, message))
    }

    /// Adds a machine, or opens the link to a registered one with a person's help.
    async fn open_link(
        self,
        request: pb::ConnectRequest,
        askpass_ticket: Option<String>,
        progress: UnboundedSender<Frame>,
    ) -> Result<pb::Machine> {
        let (fleet, replace) = (self.hub.fleet, request.new.is_none());
        let install = request.install.clone().map(|executable| Install { executable, replace, progress });
        let options = DialOptions { askpass_ticket, install, ..Default::default() };
        if let Some(new) = &request.new {
            let link = fleet.register(request.alias, Route::parse(new)?, new.imported_from.clone(), options).await?;
            link.first_attempt().await;
            return self.describe(link).await;
        }
        let link = self.registered(request.alias()).await?;
        let before = link.status().connection;
        if request.install.is_some() || before.is_none() {
            let options = DialOptions { alias: Some(link.alias.clone()), ..options };
            let opened = Connection::open(&fleet.home, link.route.as_ref(), options).await?;
            // After an upgrade the link comes back by itself, unless signing in takes a person.
            if request.install.is_none() || link.connection(before.as_ref(), LINK_TIMEOUT).await.is_err() {
                link.adopt(opened).await;
            }
        }
        link.connect().await?;
        self.describe(link).await
    }
}

#[tonic::async_trait]
impl pb::hub_server::Hub for HubService {
    type FollowProgressStream = Replies<pb::Progress>;
    type ServeWebStream = Replies<pb::WebUpdate>;
    type ServeTeamStream = Replies<pb::WebUpdate>;
    type AttachFrontEndStream = Replies<pb::FrontEndUpdate>;
    type ConnectStream = Replies<pb::ConnectFrame>;

    async fn status(&self, _: Request<pb::StatusRequest>) -> Reply<pb::DaemonStatus> {
        Ok(Response::new(self.hub.status().await))
    }

    async fn attach_front_end(&self, presence: Request<Streaming<pb::Presence>>) -> Reply<Self::AttachFrontEndStream> {
        let (hub, mut presence) = (self.hub, presence.into_inner());
        let ((attachment, events), viewer) = (hub.front_ends.join(), hub.viewers.clone());
        let stays = async move {
            while let Ok(Some(presence)) = presence.message().await {
                attachment.take(presence);
            }
            drop(viewer);
        };
        // In a task of its own, so that a front end that has stopped reading can still leave.
        let stays = tokio::spawn(stays);
        let fleet = fleet_feed::follow(hub.fleet, None).map(Update::Fleet);
        let updates = stream::select(fleet, ReceiverStream::new(events).map(Update::Event));
        Ok(Response::new(updates.map(|it| Ok(pb::FrontEndUpdate { update: Some(it) })).take_until(stays).boxed()))
    }

    async fn serve_web(&self, request: Request<pb::ServeWebRequest>) -> Reply<Self::ServeWebStream> {
        let updates = web::serve(self.hub, request.into_inner()).await?;
        Ok(Response::new(updates.map(|updates| Ok(pb::WebUpdate { update: Some(updates) })).boxed()))
    }

    async fn serve_team(&self, request: Request<pb::ServeTeamRequest>) -> Reply<Self::ServeTeamStream> {
        let updates = team::server::serve(self.hub, self.team, request.into_inner().address).await?;
        Ok(Response::new(updates.map(|updates| Ok(pb::WebUpdate { update: Some(updates) })).boxed()))
    }

    async fn examine_team(&self, _: Request<pb::ExamineTeamRequest>) -> Reply<pb::Findings> {
        Ok(Response::new(pb::Findings { findings: config::examine(&self.hub.fleet.home).await? }))
    }

    async fn get_metrics(&self, _: Request<pb::MetricsRequest>) -> Reply<pb::Metrics> {
        Ok(Response::new(pb::Metrics { text: metrics::text(self.hub).await? }))
    }

    async fn list_machines(&self, _: Request<pb::ListMachinesRequest>) -> Reply<pb::MachineList> {
        let fleet = self.hub.fleet;
        Ok(Response::new(machine_status::measure(fleet, self.drains, &fleet.opened_remotes().await?).await?))
    }

    async fn connect(&self, request: Request<pb::ConnectRequest>) -> Reply<Self::ConnectStream> {
        let (service, request) = (*self, request.into_inner());
        if let Some(socket) = &request.agent_socket {
            rove_runtime::ssh_agent::note(&self.hub.fleet.home, socket.as_ref()).await;
        }
        let frames = stream! {
            let mut ticket = service.askpass.open();
            let id = request.interactive.then(|| ticket.id.clone());
            let (sender, mut updates) = mpsc::unbounded_channel();
            let mut connecting = std::pin::pin!(service.open_link(request, id, sender));
            loop {
                let (frame, is_last) = tokio::select! {
                    biased;
                    Some(frame) = updates.recv() => (Ok(frame), false),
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
        Ok(Response::new(pb::Findings { findings: doctor::examine(self.hub.fleet, request.into_inner()).await? }))
    }

    async fn remove_machine(&self, request: Request<pb::RemoveMachineRequest>) -> Reply<pb::Machine> {
        let machine = self.describe(self.registered(&request.get_ref().alias).await?).await?;
        // After this nobody can say what its delegated tasks have cost.
        self.budget.reconcile(None).await?;
        self.hub.fleet.unregister(machine.alias.clone()).await?;
        Ok(Response::new(machine))
    }

    async fn drain(&self, request: Request<pb::DrainRequest>) -> Reply<pb::Machine> {
        let link = self.hub.fleet.machine(&request.get_ref().alias).await?;
        if link.is_beyond() {
            self.registered(&link.alias).await?;
        }
        self.drains.set(&link, request.get_ref().drained).await?;
        Ok(Response::new(self.describe(link).await?))
    }

    async fn follow_progress(&self, request: Request<pb::ProgressRequest>) -> Reply<Self::FollowProgressStream> {
        let (wanted, mut lines) = (request.into_inner().request_id, self.hub.progress.subscribe());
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
        Ok(Response::new(pb::AskpassAnswer { text: self.askpass.ask(&ticket, text).await?, ticket }))
    }

    async fn reply(&self, answer: Request<pb::AskpassAnswer>) -> Reply<pb::Replied> {
        let pb::AskpassAnswer { ticket, text } = answer.into_inner();
        self.askpass.reply(&ticket, text)?;
        Ok(Response::new(pb::Replied {}))
    }
}
