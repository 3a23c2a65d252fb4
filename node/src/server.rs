//! The node's two sockets. Which one a call came in on decides whether it is from another machine.

use std::path::PathBuf;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use rove_proto::ids::{self, TabId, TaskId};
use rove_proto::pb::forge_server::ForgeServer;
use rove_proto::pb::node_server::NodeServer;
use rove_proto::pb::repos_server::ReposServer;
use rove_proto::pb::terminal_input::Input;
use rove_proto::pb::terminal_server::TerminalServer;
use rove_proto::rpc::{self, Answer, Incoming, Outgoing};
use rove_proto::{Code, Error, Result, pb, table, wire};
use rove_runtime::audit;
use rove_runtime::inbound::Class;
use tokio::net::UnixListener;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::git::Repo;
use crate::model::{Address, TabKey};
use crate::task::project;
use crate::verbs::{Call, OFFLINE, VERBS};
use crate::{Node, board, events, follow, journal, mail, repos, routine, session, store, vitals};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    ThisMachine,
    AnotherMachine,
}

#[derive(Clone, Copy)]
pub(crate) struct Server {
    pub node: &'static Node,
    pub origin: Origin,
}

pub(crate) type Reply<T> = Result<Response<T>, Status>;
pub(crate) type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(crate) async fn serve(node: &'static Node, listener: UnixListener, origin: Origin) -> Result<()> {
    let server = Server { node, origin };
    let services = Routes::new(NodeServer::new(server).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES));
    rpc::serve(
        listener,
        services
            .add_service(TerminalServer::new(server))
            .add_service(pb::handover_server::HandoverServer::new(server))
            .add_service(ForgeServer::new(server))
            .add_service(pb::courier_server::CourierServer::new(server))
            .add_service(pb::exec_server::ExecServer::new(server))
            .add_service(pb::files_server::FilesServer::new(server))
            .add_service(pb::diagnostics_server::DiagnosticsServer::new(server))
            .add_service(pb::logs_server::LogsServer::new(server))
            .add_service(ReposServer::new(repos::Service(server))),
        move |incoming| server.verb(incoming),
    )
    .await
}

impl Server {
    pub(crate) async fn verb(self, incoming: Incoming) -> Result<Outgoing> {
        rpc::traced(incoming, move |incoming| self.answer(incoming)).await
    }

    async fn answer(self, Incoming { verb, request, context, .. }: Incoming) -> Result<Outgoing> {
        self.admit(verb.class).await?;
        if verb.plugin.is_some() {
            rove_runtime::plugin::read_built_ins(&self.node.home).await?.admit(verb)?;
        }
        verb.validate(&request)?;
        let node = self.node;
        let id = context.request_id.unwrap_or_else(ids::fresh);
        let record = store::Request { id, fingerprint: rpc::fingerprint(verb, b"", &request) };
        let (caller, machine) = match self.origin {
            Origin::ThisMachine => (context.caller, None),
            Origin::AnotherMachine => (rpc::reply_address_only(&context.caller), context.machine),
        };
        let named = verb.flag("task-id").filter(|_| verb.mutates).and_then(|flag| wire::text(&request, flag.tag));
        if let Some(Err(moving)) = named.and_then(|id| node.store.task(id).ok()).map(|task| task.refuse_if_moving())
            && node.store.outcome(&record).await?.is_none()
        {
            return Err(journal::doubt(node, &record).await?(moving));
        }
        if verb.name == "land" {
            journal::until_merges_are_recovered().await;
        }
        let call = Call { node, origin: self.origin, caller, machine, request: record.clone() };
        let audited = request.clone();
        let work = OFFLINE.call(verb, node.home.clone(), request.clone()).or_else(|| VERBS.call(verb, call, request));
        let work =
            work.ok_or_else(|| Error::new(Code::Unsupported, format!("{} is a hub's verb, not a node's", verb.name)))?;
        // Any other change is finished once it has begun.
        let can_be_cut = !verb.mutates || verb.class == Class::Exec;
        let work = async move { if can_be_cut { self.unless_denied(verb.class, work).await } else { work.await } };
        let work = audit::of_verb(&node.home, verb, &audited, self.origin == Origin::AnotherMachine, work);
        let reply =
            if verb.mutates { journal::once(node, record, work).await? } else { store::refusable(work).await? };
        Ok(Outgoing::One(Answer { reply, seq: node.store.read(|cache| cache.seq), notices: Vec::new() }))
    }
}

pub(crate) fn replies<T: 'static>(stream: impl Stream<Item = Result<T>> + Send + 'static) -> Reply<Replies<T>> {
    Ok(Response::new(stream.map_err(Status::from).boxed()))
}

#[tonic::async_trait]
impl pb::node_server::Node for Server {
    type FollowTasksStream = Replies<pb::TaskChanges>;
    type FollowBoardStream = Replies<pb::UiChanges>;
    type PresentStream = Replies<pb::UiEvent>;
    type FollowStatesStream = Replies<pb::StateChanges>;
    type FollowEventsStream = Replies<pb::Events>;
    type FollowOutboxStream = Replies<pb::OutboxMessages>;

    async fn hello(&self, _: Request<pb::HelloRequest>) -> Reply<pb::HelloReply> {
        let served = |verb: &&table::Verb| pb::ServedVerb {
            name: verb.name.to_owned(),
            flags: verb.fields().map(|(_, name)| name.to_owned()).collect(),
        };
        let may_read = self.admit(Class::Read).await.is_ok();
        Ok(Response::new(pb::HelloReply {
            node_id: self.node.store.node_id().to_string(),
            hostname: self.node.hostname.clone(),
            home_dir: self.node.home.root().to_string_lossy().into_owned(),
            rove_version: rove_proto::VERSION.to_owned(),
            pid: std::process::id(),
            task_count: if may_read { self.node.store.tasks().len() as u32 } else { 0 },
            verbs: table::VERBS.iter().map(served).collect(),
        }))
    }

    /// Variables are inherited by processes that have long left their tab, so only ancestry counts.
    async fn identify(&self, caller: Request<pb::Caller>) -> Reply<pb::Caller> {
        self.require_local()?;
        let pb::Caller { claimed, pid, .. } = caller.into_inner();
        let Some(claim) = claimed else {
            let is_marked = rove_proto::blocking(move || crate::sweep::is_marked(pid)).await?;
            let warning = "Rove has started the caller, so its text is not a person's, and `@path` attaches no file";
            let identity_warning = is_marked.then(|| warning.to_owned());
            return Ok(Response::new(pb::Caller { identity_warning, ..Default::default() }));
        };
        let tab = TabKey { task: claim.task_id.into(), tab: claim.tab_id.into() };
        let doubt = match self.node.host.holds(&tab, pid).await {
            Ok(true) => {
                let address = Address { node: self.node.store.node_id().clone(), tab };
                return Ok(Response::new(pb::Caller { verified: Some((&address).into()), ..Default::default() }));
            }
            Ok(false) => "this process does not run in it".to_owned(),
            Err(silence) => silence.message.clone(),
        };
        let warning = format!(
            "the environment names the session {}, but {doubt}; the call counts as from no task",
            tab.session()
        );
        Ok(Response::new(pb::Caller { identity_warning: Some(warning), ..Default::default() }))
    }

    async fn get_vitals(&self, _: Request<pb::VitalsRequest>) -> Reply<pb::Vitals> {
        self.admit(Class::Discover).await?;
        let refuses_tasks = self.admit(Class::Create).await.is_err();
        Ok(Response::new(pb::Vitals { refuses_tasks, ..vitals::vitals(self.node).await? }))
    }

    async fn examine(&self, _: Request<pb::ExamineRequest>) -> Reply<pb::Findings> {
        self.admit(Class::Discover).await?;
        Ok(Response::new(crate::doctor::examine(self.node).await))
    }

    async fn examine_sandbox(&self, wish: Request<pb::SandboxRequirements>) -> Reply<pb::SandboxPossible> {
        self.admit(Class::Discover).await?;
        crate::sandbox::examine(self.node, wish.get_ref()).await?;
        Ok(Response::new(pb::SandboxPossible {}))
    }

    async fn get_position(&self, _: Request<pb::PositionRequest>) -> Reply<pb::Position> {
        Ok(Response::new(pb::Position { seq: self.node.store.read(|cache| cache.seq) }))
    }

    async fn follow_tasks(&self, _: Request<pb::FollowTasksRequest>) -> Reply<Self::FollowTasksStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, follow::tasks(self.node)))
    }

    async fn follow_board(&self, request: Request<pb::FollowUiRequest>) -> Reply<Self::FollowBoardStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, board::follow(self.node, request.get_ref().since)))
    }

    async fn present(&self, presence: Request<Streaming<pb::Presence>>) -> Reply<Self::PresentStream> {
        self.admit(Class::Read).await?;
        let cues = self.node.audience.host(rpc::until_error(presence.into_inner()), self.origin == Origin::ThisMachine);
        replies(self.guard(Class::Read, cues.map(Ok)))
    }

    async fn follow_states(&self, request: Request<pb::FollowStatesRequest>) -> Reply<Self::FollowStatesStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, follow::states(self.node, request.into_inner())?))
    }

    async fn follow_events(&self, request: Request<pb::FollowEventsRequest>) -> Reply<Self::FollowEventsStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, events::follow(self.node, request.into_inner())))
    }

    async fn follow_outbox(&self, _: Request<pb::FollowOutboxRequest>) -> Reply<Self::FollowOutboxStream> {
        self.admit(Class::Outbox).await?;
        replies(self.guard(Class::Outbox, follow::outbox(self.node)))
    }

    async fn receive(&self, letter: Request<pb::OutboxMessage>) -> Reply<pb::Receipt> {
        self.admit(Class::Drive).await?;
        Ok(Response::new(mail::receive(self.node, letter.into_inner()).await))
    }

    async fn acknowledge(&self, receipt: Request<pb::Receipt>) -> Reply<pb::Acknowledged> {
        self.admit(Class::Outbox).await?;
        Ok(Response::new(mail::acknowledge(self.node, receipt.into_inner()).await?))
    }

    async fn share_notes(&self, shared: Request<pb::SharedNotes>) -> Reply<pb::NotesShared> {
        self.admit(Class::Drive).await?;
        self.node.shared_notes.replace(shared.into_inner());
        Ok(Response::new(pb::NotesShared {}))
    }

    async fn find_root(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.require_local()?;
        let repo = repos::discover(self.node, &self.node.git(&[]).await, request.get_ref().path.as_ref()).await?;
        Ok(Response::new(pb::RepoReply { root: repo.root().to_string_lossy().into_owned(), changed: false }))
    }

    async fn save_repo(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.require_local()?;
        let repo = Repo::discover(&self.node.git(&[]).await, request.get_ref().path.as_ref()).await?;
        let root = repo.root().to_string_lossy().into_owned();
        if project::is_scratch(&self.node.home, repo.root()) {
            let refusal =
                Error::new(Code::Unsupported, format!("{root} is in a scratch folder, so it cannot be a project"));
            return Err(refusal.hint("`rove api add --repo` takes it all the same.").into());
        }
        Ok(Response::new(pb::RepoReply { root, changed: project::save(self.node, &repo).await? }))
    }

    async fn import(&self, request: Request<pb::ImportRequest>) -> Reply<pb::ImportReply> {
        self.require_local()?;
        // A task of its own, so that a caller who leaves cuts no worktree short.
        let import = tokio::spawn(crate::original::import(self.node, request.get_ref().dry_run));
        Ok(Response::new(import.await.map_err(Error::internal)??))
    }

    async fn take_webhook(&self, webhook: Request<pb::Webhook>) -> Reply<pb::WebhookReply> {
        self.admit(Class::Routine).await?;
        // A task of its own, so that a run that has been stored is also started.
        let taken = tokio::spawn(routine::webhook::take(self.node, webhook.into_inner()));
        Ok(Response::new(taken.await.map_err(Error::internal)??))
    }

    async fn reload_plugins(&self, _: Request<pb::ReloadPluginsRequest>) -> Reply<pb::PluginsReloaded> {
        self.require_local()?;
        tokio::spawn(self.node.plugins.reload(self.node)).await.map_err(Error::internal)??;
        Ok(Response::new(pb::PluginsReloaded {}))
    }

    async fn forget_repo(&self, request: Request<pb::RepoRequest>) -> Reply<pb::RepoReply> {
        self.require_local()?;
        let path = PathBuf::from(request.into_inner().path);
        // A project whose folder is gone is the likeliest to be forgotten.
        let root = Repo::discover(&self.node.git(&[]).await, &path).await.map_or(path, |repo| repo.root().to_owned());
        let shown = root.to_string_lossy().into_owned();
        Ok(Response::new(pb::RepoReply { root: shown, changed: project::forget(self.node, root).await? }))
    }
}

#[tonic::async_trait]
impl pb::terminal_server::Terminal for Server {
    type AttachStream = Replies<pb::TerminalOutput>;

    async fn attach(&self, request: Request<Streaming<pb::TerminalInput>>) -> Reply<Self::AttachStream> {
        self.admit(Class::Terminal).await?;
        let mut input = request.into_inner();
        let mut open = rpc::first_input(&mut input).await?;
        let task = self.node.store.task(&open.task_id)?;
        if open.tab_id.is_empty() {
            open.tab_id = TabId::first().to_string();
        }
        let key = open_terminal(self.node, &task.id, &open.tab_id).await?;
        (open.task_id, open.tab_id) = (key.task.to_string(), key.tab.to_string());
        open.lent.take_if(|_| self.origin != Origin::ThisMachine);
        let input = self.guard_input(Class::Terminal, input);
        let input = stream::iter([pb::TerminalInput { input: Some(Input::Open(open)) }]).chain(input);
        let output = self.node.host.terminal().attach(input).await?.into_inner();
        replies(self.guard(Class::Terminal, output.map_err(Error::from)))
    }
}

#[tonic::async_trait]
impl pb::logs_server::Logs for Server {
    type ReadStream = Replies<pb::LogLines>;

    async fn read(&self, request: Request<pb::LogsRequest>) -> Reply<Self::ReadStream> {
        self.admit(Class::Read).await?;
        replies(self.guard(Class::Read, rove_runtime::logs::read(&self.node.home, request.into_inner())))
    }
}

async fn open_terminal(node: &Node, task: &TaskId, name: &str) -> Result<TabKey> {
    let closed = Error::new(Code::TabNotFound, format!("the task {task} has no open {name}"));
    let Some(key) = session::find_terminal(node, task, name) else {
        return Err(closed.hint("`rove api send` starts its engine."));
    };
    let refusal = match node.host.session(&key).await? {
        Some(info) if info.stage() != pb::Stage::Ended => return Ok(key),
        Some(info) if info.frozen => {
            Error::new(Code::TabRestored, format!("{name} has been frozen since its PTY host ended"))
        }
        _ => closed,
    };
    Err(match key.tab.as_str().split_once("::") {
        Some((tab, leaf)) => refusal.next([
            "api",
            "tab-split",
            "--task-id",
            key.task.as_str(),
            "--tab",
            tab,
            "--action",
            "reset",
            "--leaf",
            leaf,
        ]),
        None => refusal.next(["api", "tab-revive", "--task-id", key.task.as_str(), "--tab", key.tab.as_str()]),
    })
}
