//! States that replies carry as text, as enums.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, pb};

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
    JobStuck,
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

/// Why a delegated task did not complete. A step that fails gives its error code instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    VerificationFailed,
    VerificationDirty,
    ChildFailed,
    EngineFailed,
    KeyRejected,
    DiskFull,
    DraftPrUnsupported,
    BudgetSpent,
    Declined,
    LimitReached,
    MonthlyLimit,
    Cancelled,
    TaskRemoved,
}

/// Why a model cannot be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnavailableReason {
    NoPrice,
    NoProviderKey,
    NoEngine,
    NoServer,
    NoSandbox,
}

/// What a dry run of `land` finds. The lowest value among the repositories is reported for the whole task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    Refused,
    Ready,
    /// The repository has nothing to land.
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Orientation {
    Row,
    Column,
}

impl Error {
    pub fn model_unavailable(reason: UnavailableReason, message: impl Into<String>) -> Self {
        Self::new(Code::ModelUnavailable, message).with(|it| it.reason = Some(variant_name(reason)))
    }
}

impl pb::InboxItem {
    pub fn cause(&self) -> Option<InboxCause> {
        variant(&self.state)
    }
}
