//! The landing queue of one branch: its entries, and the search for what may land. Nothing here does I/O.

mod entry;
pub(crate) mod search;
#[cfg(test)]
mod simulation;

pub(crate) use self::entry::{Entry, EntryState, Failure, MAX_TRIES, QueueKey, Round, needs_approval, quoted};
