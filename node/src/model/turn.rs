//! The conversations that tabs have held, and the turns completed in them.

use rove_engines::Protocol;
use rove_proto::pb::TokenUsage;
use rove_runtime::prelude::*;

use super::TabKey;
use super::tally::Tally;

/// How many turns a node keeps. The oldest go first.
pub(crate) const TURNS_KEPT: usize = 50_000;

/// A conversation that a tab has held, and how far its transcript has been read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TabConversation {
    pub tab: TabKey,
    pub protocol: Protocol,
    pub transcript: PathBuf,
    pub tally: Tally,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub id: String,
    pub tab: TabKey,
    pub repo: PathBuf,
    pub repo_id: Option<String>,
    pub vendor: String,
    pub model: Option<String>,
    pub conversation: String,
    pub started_at: i64,
    pub ended_at: i64,
    pub usage: Option<TokenUsage>,
}
