//! Running git, and reading a repository.
//!
//! The `git` program does every write and every status, because hooks, filters and sparse checkouts must apply.
//! `git2` reads refs and history without starting a process, and the program stands in wherever it gives up.

mod bounded;
mod command;
mod fence;
mod identity;
mod lock;
pub mod open;
mod quarantine;
mod refs;
mod remote;
mod running;
mod secrets;
mod settings;
mod spawn;
mod status;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod transfer;

pub(crate) use self::bounded::Excerpt;
pub(crate) use self::command::path_from;
pub use self::command::{Command, Git, nul_separated};
pub use self::fence::wait_for_orphans;
pub use self::lock::Lock;
pub use self::open::Repo;
pub use self::refs::{Head, StartPoint};
pub use self::remote::PushTarget;
pub(crate) use self::settings::remote_settings;
pub(crate) use self::status::Change;
pub use self::status::status;
pub use self::transfer::{clone, init};
