//! Rove's contract: the verbs, their messages and errors, and the rules that a hub and a node both apply to them.
//!
//! The `.proto` files beside this crate describe each verb once. [`table`] is what `build/` makes of them, and flags,
//! help, [`schema`] and [`json`] are all driven by it.

pub mod attention;
pub mod backlog;
mod built_ins;
mod cause;
pub mod consult;
mod error;
mod finding;
pub mod ids;
pub mod insight;
pub mod invocation;
pub mod job;
pub mod json;
mod landing;
pub mod limits;
pub mod masking;
pub mod models;
pub mod pull_request;
mod pull_status;
pub mod pull_url;
pub mod remote_workspace;
pub mod repo_id;
mod report;
pub mod research;
pub mod round;
pub mod rpc;
pub mod schema;
mod secret;
pub mod since;
pub mod states;
pub mod store_error;
pub mod table;
pub mod targets;
pub mod terminal_image;
mod tier;
pub mod time;
pub mod user_text;
mod validate;
pub mod version;
pub mod wire;

pub use built_ins::BuiltIns;
pub use error::{Describe, Error, IfFound, Result, blocking};
pub use pb::Code;
pub use user_text::without_bom;

/// The generated messages, and the clients and servers of the services that are not verbs.
#[allow(clippy::all, clippy::unwrap_used)]
pub mod pb {
    tonic::include_proto!("rove.v1");
}

/// The version of the `rove api` contract.
pub const API_VERSION: u32 = 3;
/// The version of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether nothing would be left of a prompt once it has been cleaned for pasting.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|character| character.is_whitespace() || character.is_control())
}

/// Limits on text count characters, not bytes.
pub fn is_longer_than(text: &str, limit: usize) -> bool {
    text.chars().nth(limit).is_some()
}

/// 32 random bytes, as base64url.
pub fn fresh_secret() -> Result<String> {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).describe("make a secret").map(|()| BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// How many of a repository's field notes an engine starts with.
pub const NOTES_GIVEN: usize = 15;

/// The field notes that an engine starts with, newest first.
pub fn newest_notes(notes: impl IntoIterator<Item = pb::FieldNote>) -> Vec<pb::FieldNote> {
    let mut notes: Vec<_> = notes.into_iter().collect();
    notes.sort_by(|one, other| (&other.at, other.id).cmp(&(&one.at, one.id)));
    // A note may have arrived by two routes.
    notes.dedup_by(|one, other| (&one.at, one.id, &one.task_id) == (&other.at, other.id, &other.task_id));
    notes.truncate(NOTES_GIVEN);
    notes
}

impl pb::ListRequest {
    /// Whether a task passes the filters that a hub's mirror can apply too.
    pub fn selects(&self, status: i32, archived: bool) -> bool {
        archived == self.archived && (self.status.is_empty() || self.status.contains(&status))
    }
}
