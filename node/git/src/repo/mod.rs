//! Runs git, and reads repositories.
//!
//! The `git` program does every write and every status, because hooks, filters and sparse checkouts must apply. `git2`
//! reads refs and history without starting a process, and the program is the fallback wherever `git2` fails.

mod command;
mod excerpt;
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
mod write_lock;

pub(crate) use self::command::path_from;
pub use self::command::{Command, Git, nul_separated};
pub(crate) use self::excerpt::Excerpt;
pub use self::lock::Lock;
pub use self::open::Repo;
pub use self::refs::{Head, StartPoint};
pub use self::remote::PushTarget;
pub(crate) use self::settings::remote_settings;
pub(crate) use self::status::StatusEntry;
pub use self::status::status;
pub use self::transfer::{clone, init};
pub use self::write_lock::wait_for_orphans;
