//! The names that most commands use.

pub(super) use clap::ValueEnum;
pub(super) use rove_proto::pb::node_client::NodeClient;
pub(super) use rove_runtime::prelude::*;
pub(super) use std::io::IsTerminal;

pub(super) use clap::Subcommand;
pub(super) use rove_proto::pb::hub_client::HubClient;
pub(super) use rove_runtime::daemon::Daemon;
pub(super) use tonic::transport::Channel;

pub(super) use crate::support::hub::{self, explain};
pub(super) use crate::support::output::{columns, command_line, printable, say, warn};
