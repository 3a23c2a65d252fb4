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
