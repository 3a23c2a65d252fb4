//! Start-up and the hub's servers: gRPC, the JSON socket, the web, MCP and the team's server.

mod exec;
mod http;
mod hub;
mod hub_service;
mod json;
mod logs;
pub(crate) mod mcp;
mod metrics;
mod passage;
mod prelude;
mod socket;
pub(crate) mod startup;
mod team;
mod terminal;
mod web;

use self::hub::Hub;
