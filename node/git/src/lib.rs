//! Git, worktrees and GitHub. Tasks and the store are unknown at this level.

pub mod github;
pub mod repo;
pub mod worktree;

pub use repo::{Git, Repo};
