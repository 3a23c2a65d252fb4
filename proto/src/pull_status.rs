//! Judging pull requests by their status.

use crate::pb::{self, CheckState, PrLifecycle};

impl pb::PrStatus {
    pub fn conflicts(&self) -> bool {
        self.mergeable().eq_ignore_ascii_case("conflicting")
    }

    pub fn is_open(&self) -> bool {
        matches!(self.lifecycle(), PrLifecycle::Open | PrLifecycle::ReadyToMerge)
    }

    pub fn is_approved(&self) -> bool {
        self.lifecycle() == PrLifecycle::ReadyToMerge
    }

    /// The pull request that stands for all of a task's repositories: the one furthest from being finished.
    pub fn rolled_up<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        all.into_iter().min_by_key(|status| match (status.check_state(), status.lifecycle()) {
            (CheckState::Failing, _) => 0,
            (CheckState::Pending, _) => 1,
            (_, PrLifecycle::Open) => 2,
            (_, PrLifecycle::ReadyToMerge) => 3,
            (_, PrLifecycle::Merged) => 4,
            _ => 5,
        })
    }
}

impl pb::Task {
    pub fn rolled_up_pull(&self) -> Option<&pb::PrStatus> {
        pb::PrStatus::rolled_up(self.pr_status.iter().chain(self.extra_repos.iter().flat_map(|repo| &repo.pr_status)))
    }
}
