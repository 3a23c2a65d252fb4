//! The hub's part of `land --here`.

pub(crate) mod branch_copies;
pub(crate) mod pending_cleanup;
