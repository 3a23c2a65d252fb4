//! The daemon that owns one machine's tasks. A node never calls another node.
//!
//! Each of `model`, `store`, `tasks`, `features` and `api` imports only the ones before it.

mod api;
mod features;
mod model;
mod store;
mod tasks;

pub use rove_engines::shadowed_engines;
pub use rove_os::sandbox::inside as in_sandbox;
pub use rove_os::sweep;
pub use rove_pty as pty;

pub use self::api::startup::run;
pub use self::api::verbs::OFFLINE;
pub use self::api::{export, stdio_proxy as proxy};
pub use self::features::research::markdown;
