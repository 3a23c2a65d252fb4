//! The team's HTTP server: OAuth, sign-in, MCP and the dashboard.

pub(crate) mod dashboard;
pub(crate) mod oauth;
pub(crate) mod pages;
pub(crate) mod server;
pub(crate) mod sign_in;
pub(crate) mod tools;
