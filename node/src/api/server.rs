//! The node's two sockets. Which one a call came in on decides whether it is from another machine.

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use rove_proto::ids;
use rove_proto::pb::forge_server::ForgeServer;
use rove_proto::pb::node_server::NodeServer;
use rove_proto::pb::repos_server::ReposServer;
use rove_proto::pb::terminal_server::TerminalServer;
use rove_proto::rpc::{self, Answer, Incoming, Outgoing};
use rove_proto::{Code, Error, Result, pb, wire};
use rove_runtime::audit;
use rove_runtime::inbound::Class;
use tokio::net::UnixListener;
use tonic::service::Routes;
use tonic::{Response, Status};

use crate::api::verbs::{Call, OFFLINE, VERBS};
use crate::tasks::{repos, requests};
use crate::{Node, store};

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
            return Err(requests::doubt(node, &record).await?(moving));
        }
        if verb.name == "land" {
            requests::until_merges_are_recovered().await;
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
            if verb.mutates { requests::once(node, record, work).await? } else { store::refusable(work).await? };
        Ok(Outgoing::One(Answer { reply, seq: node.store.read(|cache| cache.seq), notices: Vec::new() }))
    }
}

pub(crate) fn replies<T: 'static>(stream: impl Stream<Item = Result<T>> + Send + 'static) -> Reply<Replies<T>> {
    Ok(Response::new(stream.map_err(Status::from).boxed()))
}
