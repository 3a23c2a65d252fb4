//! Engines: the coding agents that run in tabs, how to start each, and how to tell what it is doing.

mod adapter;
mod adapters;
mod catalog;
mod command_line;
mod composer;
mod facts;
mod failure;
mod files;
pub mod history;
#[cfg(test)]
mod history_fuzz;
mod home;
pub mod protocol;
mod question;
pub mod reading;
mod records;
mod registry;
pub mod run;
mod signals;
mod status;
mod text;
pub mod tier;
mod untested;

pub use self::adapter::{Adapter, InSandbox, Launch, LaunchSpec};
pub use self::adapters::generic::read_report;
pub use self::catalog::{Catalog, Engine, shadowed_engines};
pub use self::command_line::CommandLine;
pub use self::composer::Composer;
pub use self::facts::EngineFacts;
pub use self::home::TabHistory;
pub use self::protocol::{EnginePin, Protocol};
pub use self::question::{MAX_QUESTION_BYTES, quote_end};
pub use self::reading::{EngineEvent, Reading, SessionSnapshot, Tracker};
pub use self::records::CountedRecord;
pub use self::run::{Activity, Bookmark, Conversation, Run, RunPhase};
pub use self::text::{Author, PromptRoute, clean};
pub(crate) use self::untested::Untested;
