pub(crate) mod adopt;
pub(crate) mod discover_adoptable;
pub(crate) mod remove_worktree;
pub(crate) mod rewind;
pub(crate) mod salvage_drop;
pub(crate) mod salvage_list;
pub(crate) mod salvage_restore;
pub(crate) mod verify;
