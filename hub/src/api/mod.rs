//! The hub's servers: gRPC, the JSON socket, the web, MCP and the team's server.

pub(crate) mod exec;
pub(crate) mod http;
pub(crate) mod hub_service;
pub(crate) mod json;
pub(crate) mod logs;
pub(crate) mod mcp;
pub(crate) mod metrics;
pub(crate) mod socket;
pub(crate) mod team;
pub(crate) mod terminal;
pub(crate) mod web;
