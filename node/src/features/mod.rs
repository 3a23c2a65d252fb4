//! What is built on tasks. Each feature owns its state, and may use the features that do not use it.

pub(crate) mod delegation;
pub(crate) mod front_ends;
pub(crate) mod import;
pub(crate) mod moving;
pub(crate) mod plugins;
pub(crate) mod proxy;
pub(crate) mod pull_requests;
pub(crate) mod remote_command;
pub(crate) mod research;
pub(crate) mod routines;
pub(crate) mod row_tokens;
pub(crate) mod sandbox_limits;
