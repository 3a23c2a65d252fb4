//! Start-up and recovery, the server, its gRPC services and the verbs.

mod control_socket;
mod dispatcher;
mod doctor;
pub mod export;
mod inbound;
mod recovery;
mod sandboxes;
mod server;
mod services;
pub(crate) mod startup;
pub mod stdio_proxy;
mod streams;
pub(crate) mod verbs;
mod vitals;
