//! Making tasks, running their engines, landing them and deleting them.

pub(crate) mod check;
pub(crate) mod checkpoints;
mod core;
pub(crate) mod create;
pub(crate) mod deletion;
pub(crate) mod host;
pub(crate) mod judge;
pub(crate) mod landed;
pub(crate) mod landing;
pub(crate) mod link_folder;
mod locks;
mod lookup;
pub(crate) mod notes;
mod occupancy;
pub(crate) mod original;
pub(crate) mod outbox;
pub(crate) mod plan;
mod prelude;
pub(crate) mod publishing;
pub(crate) mod repos;
pub(crate) mod requests;
pub(crate) mod sandbox;
pub(crate) mod session;
pub(crate) mod shared_folder;
pub(crate) mod syncing;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod title;
pub(crate) mod tree;
pub(crate) mod turns;
pub(crate) mod verification;
pub(crate) mod verify_clone;
pub(crate) mod view;
pub(crate) mod workspace;
pub(crate) mod worktree_root;

pub(crate) use self::core::Core;
pub(crate) use self::lookup::{
    ask_to_commit, export_if_sandboxed, find, is_here, lock, lock_even_if_waiting, no_worktree, parts_named,
    refuse_if_starting, refuse_if_waiting, require_own_branch, send_command,
};
