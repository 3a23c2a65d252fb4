//! The verbs of the group `worktree`.

pub(crate) mod adopt;
pub(crate) mod checkpoint;
pub(crate) mod checkpoint_list;
pub(crate) mod discover_adoptable;
pub(crate) mod ensure_worktree;
pub(crate) mod export_branch;
pub(crate) mod remove_worktree;
pub(crate) mod rewind;
pub(crate) mod salvage;
pub(crate) mod salvage_drop;
pub(crate) mod salvage_list;
pub(crate) mod salvage_restore;
pub(crate) mod verify;
pub(crate) mod worktree_usage;
