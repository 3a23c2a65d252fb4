//! Routines: prompts and scripts that fire on a schedule or on a webhook.
//!
//! A run is stored as pending in the transaction that uses up its occurrence, so none fires twice or leaves no trace.

mod clock;
pub(crate) mod edit;
pub(crate) mod firing;
mod notices;
mod old_tasks;
mod prompting;
pub(crate) mod reboot;
mod schedule;
mod scheduler;
pub(crate) mod view;
pub(crate) mod webhook;

pub(crate) use self::clock::now;
pub(crate) use self::notices::{announce_response, dismiss};
pub(crate) use self::scheduler::resume;
