//! The gRPC services besides the verbs, one to a file.

pub(crate) mod diagnostics;
pub(crate) mod github;
pub(crate) mod github_relay;
pub(crate) mod logs;
pub(crate) mod move_steps;
pub(crate) mod node;
pub(crate) mod remote_workspace;
pub(crate) mod repos;
pub(crate) mod terminal;

use rove_proto::{pb, rpc};
use tonic::service::Routes;

use super::server::Server;
use super::vitals::RepoCache;
use crate::features::Features;

pub(super) fn routes(server: Server, features: &'static Features, known_repos: &'static RepoCache) -> Routes {
    let Features { delegations, device_flow, front_ends, plugins, routines, row_tokens } = features;
    let node = node::Service { server, front_ends, plugins, routines, row_tokens, known_repos };
    Routes::new(pb::node_server::NodeServer::new(node).max_decoding_message_size(rpc::MAX_MESSAGE_BYTES))
        .add_service(pb::courier_server::CourierServer::new(github_relay::Service { server, delegations }))
        .add_service(pb::diagnostics_server::DiagnosticsServer::new(server))
        .add_service(pb::exec_server::ExecServer::new(server))
        .add_service(pb::files_server::FilesServer::new(server))
        .add_service(pb::forge_server::ForgeServer::new(github::Service { server, device_flow }))
        .add_service(pb::handover_server::HandoverServer::new(server))
        .add_service(pb::logs_server::LogsServer::new(server))
        .add_service(pb::repos_server::ReposServer::new(repos::Service(server)))
        .add_service(pb::terminal_server::TerminalServer::new(server))
}
