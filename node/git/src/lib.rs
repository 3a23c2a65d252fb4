//! Runs git, manages worktrees and talks to GitHub. This crate knows nothing of the node's task records or store.

pub mod github;
pub mod repo;
pub mod worktree;

pub use repo::{Git, Repo};
