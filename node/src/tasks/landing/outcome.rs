//! The status of each of a task's repositories in a `land`.

use rove_proto::pb::RepoOutcome;
use rove_proto::{Code, Error};

/// What a dry run finds. The lowest value among the repositories is reported for the whole task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readiness {
    Refused,
    Ready,
    /// The repository has nothing to land.
    Skipped,
}

impl Readiness {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Ready => "ready",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RepoStatus {
    Landed,
    /// The repository had nothing to land.
    Skipped,
    Conflict,
    Refused,
    Failed,
    /// The repository was not tried.
    Pending,
}

impl RepoStatus {
    fn name(self) -> &'static str {
        match self {
            Self::Landed => "landed",
            Self::Skipped => "skipped",
            Self::Conflict => "conflict",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Pending => "pending",
        }
    }

    pub(super) fn row(self, name: String) -> RepoOutcome {
        RepoOutcome { name, status: Some(self.name().to_owned()), ..Default::default() }
    }
}

pub(super) fn failed_row(name: String, error: &Error) -> RepoOutcome {
    let outcome = match error.code() {
        Code::LandConflict => RepoStatus::Conflict,
        Code::GitCommandFailed | Code::RpcError => RepoStatus::Failed,
        _ => RepoStatus::Refused,
    };
    RepoOutcome { code: Some(error.code), error: Some(error.message.clone()), ..outcome.row(name) }
}
