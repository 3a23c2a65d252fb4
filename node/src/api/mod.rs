//! Start-up and recovery, the server, its gRPC services and the verbs.

pub(crate) mod control_socket;
pub(crate) mod dispatcher;
pub(crate) mod doctor;
pub mod export;
pub(crate) mod inbound;
pub(crate) mod recovery;
mod sandboxes;
pub(crate) mod server;
pub(crate) mod services;
pub(crate) mod startup;
pub mod stdio_proxy;
pub(crate) mod streams;
pub(crate) mod verbs;
pub(crate) mod vitals;
