//! The verbs of the group `read`.

pub(crate) mod agent_turns;
pub(crate) mod collect;
pub(crate) mod context;
pub(crate) mod digest;
pub(crate) mod event_cursor;
pub(crate) mod events;
pub(crate) mod list;
pub(crate) mod search;
pub(crate) mod watch;
