//! The streams that a hub follows.

pub(crate) mod events;
pub(crate) mod follow;
pub(crate) mod ui_state;
