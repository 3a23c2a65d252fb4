//! The hub: sends each call to the machine that it concerns, and answers for the fleet.
//!
//! It owns no task and opens no terminal, so restarting it can end nothing. Each layer imports only those before it:
//! `dial`, `store`, `fleet`, `call`, `features`, `verbs`, `api`.

mod api;
mod call;
mod dial;
mod features;
mod fleet;
mod store;
mod verbs;

pub use self::api::mcp::serve_mcp_on_stdio;
pub use self::api::startup::run;
pub use self::fleet::registry::{PipedMachine, aliases, piped_machines};
pub use self::verbs::coverage::only_this_machine;
