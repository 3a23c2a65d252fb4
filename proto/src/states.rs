//! Typed readings of the states that replies carry as text.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::attention::AttentionGroup;
use crate::pb;

/// The states of an Inbox row that a reader treats specially.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboxCause {
    ReportBlocked,
    ReportMissing,
    StartFailed,
    InitFailed,
    InitNotApproved,
    PromptHeld,
    PromptUndelivered,
    CiFailing,
}

impl pb::InboxItem {
    pub fn cause(&self) -> Option<InboxCause> {
        InboxCause::deserialize(StrDeserializer::<Error>::new(&self.state)).ok()
    }
}

impl pb::TaskSummary {
    pub fn attention_group(&self) -> AttentionGroup {
        use AttentionGroup::*;
        let known = [WaitingOnYou, Landing, ReadyForReview, Working, Idle];
        known.into_iter().find(|group| *group as u32 == self.rank).unwrap_or(Unknown)
    }
}
