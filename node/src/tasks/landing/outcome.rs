//! The status of each of a task's repositories in a `land`.

use rove_proto::pb::RepoOutcome;
use rove_runtime::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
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
    pub(super) fn row(self, name: String) -> RepoOutcome {
        RepoOutcome { name, status: Some(variant_name(self)), ..Default::default() }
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
