//! The gRPC services besides the verbs.

mod diagnostics;
mod github;
mod github_relay;
mod logs;
mod move_steps;
mod node;
mod passage;
mod prelude;
mod queue_steps;
mod remote_workspace;
mod repos;
mod rooms;
mod terminal;

use rove_proto::{pb, rpc};
use tonic::service::Routes;

use super::server::Server;
use super::vitals::RepoCache;
use crate::features::Features;

pub(super) fn routes(server: Server, features: &'static Features, known_repos: &'static RepoCache) -> Routes {
    let Features { delegations, device_flow, front_ends, landing_queues, plugins, routines, row_tokens } = features;
    let node = node::NodeService { server, front_ends, plugins, routines, row_tokens, known_repos };
    Routes::new(pb::node_server::NodeServer::new(node).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES))
        .add_service(pb::courier_server::CourierServer::new(github_relay::RelayService { server, delegations }))
        .add_service(pb::diagnostics_server::DiagnosticsServer::new(server))
        .add_service(pb::exec_server::ExecServer::new(server))
        .add_service(pb::files_server::FilesServer::new(server))
        .add_service(pb::forge_server::ForgeServer::new(github::GithubService { server, device_flow }))
        .add_service(pb::handover_server::HandoverServer::new(server))
        .add_service(pb::logs_server::LogsServer::new(server))
        .add_service(pb::passage_server::PassageServer::new(server))
        .add_service(
            pb::queue_steps_server::QueueStepsServer::new(queue_steps::QueueService { server, queues: landing_queues })
                .max_decoding_message_size(rpc::MAX_MESSAGE_BYTES),
        )
        .add_service(pb::repos_server::ReposServer::new(server))
        .add_service(pb::rooms_server::RoomsServer::new(server))
        .add_service(pb::terminal_server::TerminalServer::new(server))
}
