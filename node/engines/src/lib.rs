//! Engines: the coding agents that run in tabs, how to start each, and how to tell what it is doing.

mod adapter;
mod adapters;
mod facts;
#[cfg(test)]
mod history_fuzz;
mod registry;
mod catalog;
mod command_line;
mod composer;
mod failure;
mod files;
pub mod history;
mod home;
pub mod protocol;
pub mod reading;
mod records;
pub mod run;
mod signals;
mod status;
mod text;
pub mod tier;
mod untested;




pub use self::catalog::shadowed_engines;
pub use self::catalog::{Catalog, Engine};
pub use self::command_line::CommandLine;
pub use self::composer::Composer;
pub use self::adapters::generic::read_report;
pub use self::protocol::{EnginePin, Protocol};
pub use self::reading::Sign;
pub use self::reading::{Glimpse, Reading, Tracker};
pub use self::records::Mark;
pub use self::run::{Activity, Bookmark, Conversation, Run, RunPhase};
pub use self::text::{Author, Route, clean};
pub(crate) use self::untested::Untested;
pub use home::TabHistory;
pub use self::adapter::{Adapter, InSandbox, Launch, LaunchSpec};
pub use self::facts::Facts;









