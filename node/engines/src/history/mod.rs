//! Reads the JSONL transcripts that engines write, in pages and in bounded memory.
//!
//! Nothing here knows an engine: an adapter supplies a [`Format`]. Every function blocks.

pub(crate) mod abridge;
mod count;
mod follow;
pub(crate) mod message;
mod page;
mod search;
mod transcript;

use rove_runtime::prelude::*;

pub use self::abridge::mend;
pub(crate) use self::follow::last_record;
pub use self::follow::records_after;
pub use self::page::{Histories, PageError, Position};
pub use self::search::Query;
pub(crate) use self::search::first_record;

pub struct Format {
    /// A line that contains none of these strings holds no message, and is not parsed.
    pub needles: &'static [&'static str],
    /// The message that a record holds, if it is part of the conversation.
    pub message: fn(&Value) -> Option<pb::ChatMessage>,
}
