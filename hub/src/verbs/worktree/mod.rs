//! The verbs of the group `worktree`.

pub(crate) mod adopt;
pub(crate) mod rewind;
pub(crate) mod salvage_lookup;
pub(crate) mod verify;
