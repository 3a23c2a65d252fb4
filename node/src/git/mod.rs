//! Running git, and reading a repository.
//!
//! The `git` program does every write and every status, because hooks, filters and sparse checkouts must apply.
//! `git2` reads refs and history without starting a process, and the program stands in wherever it gives up.

mod bounded;
mod command;
mod fence;
mod identity;
mod lock;
mod quarantine;
mod refs;
mod remote;
mod repo;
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

pub(crate) use bounded::Excerpt;
pub(crate) use command::{Command, Git, nul_separated, path_from};
pub(crate) use fence::wait_for_orphans;
pub(crate) use lock::Lock;
pub(crate) use refs::{Head, StartPoint};
pub(crate) use remote::PushTarget;
pub(crate) use repo::Repo;
pub(crate) use settings::remote_settings;
pub(crate) use status::{Change, status};
pub(crate) use transfer::{clone, init};
