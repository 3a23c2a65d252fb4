//! States that replies carry as text, as enums.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::attention::AttentionGroup;
use crate::pb;

/// The text of an enum's variant that carries no data.
pub fn variant_name(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// The reverse of [`variant_name`]. `None` for a name that this build does not know.
pub fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    serde_json::from_value(name.into()).ok()
}

/// Why a row is in the Inbox, unless the state of its tab is the reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboxCause {
    DecisionNeeded,
    ReportBlocked,
    ReportMissing,
    StartFailed,
    InitFailed,
    InitNotApproved,
    PromptHeld,
    PromptUndelivered,
    CiFailing,
}

/// The `reason` of a worktree that is too dirty to remove.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DirtyReason {
    Mounted,
    Uncommitted,
    UnreachableCommits,
    Ignored,
    Unreadable,
}

impl pb::InboxItem {
    pub fn cause(&self) -> Option<InboxCause> {
        variant(&self.state)
    }
}

impl pb::TaskSummary {
    pub fn attention_group(&self) -> AttentionGroup {
        use AttentionGroup::*;
        let known = [WaitingOnYou, Landing, ReadyForReview, Working, Idle];
        known.into_iter().find(|group| *group as u32 == self.rank).unwrap_or(Unknown)
    }
}
