//! The last known status of a task's pull requests, and the attempts to fix their failed checks.

use rove_proto::pb::{CheckState, PrLifecycle, PrStatus};
use rove_runtime::prelude::*;

pub(crate) const MAX_FIX_ATTEMPTS: u32 = 3;
const COMMITS_REMEMBERED: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pulls {
    /// The pull requests of the task's own branches, by their index in `Task::parts`.
    pub of_parts: BTreeMap<usize, PrStatus>,
    /// Other attached pull requests, by URL.
    pub attached: BTreeMap<String, PrStatus>,
    pub auto_fix: Option<AutoFix>,
    /// When one of `of_parts` was first seen to be merged.
    pub merged_at: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AutoFix {
    /// When automatic fixing was turned on.
    pub since: i64,
    pub attempts: u32,
    /// The commits that a prompt has been sent for, oldest first.
    pub tried: Vec<String>,
    pub stopped_at: Option<i64>,
}

impl Pulls {
    fn open(&self) -> impl Iterator<Item = (&usize, &PrStatus)> {
        self.of_parts.iter().filter(|(_, pull)| pull.is_open())
    }

    /// Whether there are open pull requests, and all of them are approved.
    pub(crate) fn are_approved(&self) -> bool {
        self.open().next().is_some() && self.open().all(|(_, pull)| pull.is_approved())
    }

    pub(crate) fn set_auto_fix(&mut self, is_on: bool, now: i64) {
        self.auto_fix = is_on.then(|| self.auto_fix.take().unwrap_or(AutoFix { since: now, ..Default::default() }));
    }

    /// A pull request whose checks fail on a commit that the engine has not been asked to fix.
    fn untried_failure(&self) -> Option<(&usize, &PrStatus)> {
        let tried = &self.auto_fix.as_ref()?.tried;
        self.open().find(|(_, pull)| {
            pull.check_state() == CheckState::Failing && pull.last_error.is_none() && !tried.contains(&pull.head_sha)
        })
    }

    pub(crate) fn to_fix(&self) -> Option<(&usize, &PrStatus)> {
        self.untried_failure().filter(|_| self.auto_fix.as_ref().is_some_and(|fix| fix.attempts < MAX_FIX_ATTEMPTS))
    }

    /// A merged pull request of one of the task's own branches.
    pub(crate) fn merged(&self) -> Option<&PrStatus> {
        self.of_parts.values().find(|pull| pull.lifecycle() == PrLifecycle::Merged)
    }

    /// Notes a merge, resets the count of attempts when the checks pass, and gives up when the attempts are used up.
    pub(crate) fn settle(&mut self, now: i64) {
        self.merged_at = self.merged().map(|_| self.merged_at.unwrap_or(now));
        let any_is = |state| self.open().any(|(_, pull)| pull.check_state() == state);
        let is_green = any_is(CheckState::Passing) && !any_is(CheckState::Failing) && !any_is(CheckState::Pending);
        let has_failed_anew = self.untried_failure().is_some();
        let Some(fix) = &mut self.auto_fix else { return };
        if is_green {
            (fix.attempts, fix.stopped_at) = (0, None);
        } else if has_failed_anew && fix.attempts >= MAX_FIX_ATTEMPTS {
            fix.stopped_at.get_or_insert(now);
        }
    }

    /// When fixing was given up, if a pull request is still open.
    pub(crate) fn given_up_at(&self) -> Option<i64> {
        self.open().next().and(self.auto_fix.as_ref()?.stopped_at)
    }

    /// Records that the engine has been asked to fix `commit`.
    pub(crate) fn count_fix(&mut self, commit: String) {
        let Some(fix) = &mut self.auto_fix else { return };
        fix.attempts += 1;
        fix.tried.push(commit);
        fix.tried.drain(..fix.tried.len().saturating_sub(COMMITS_REMEMBERED));
    }
}

impl AutoFix {
    pub(crate) fn view(&self) -> pb::AutoFixCi {
        let stopped = self.stopped_at.map(|_| true);
        pb::AutoFixCi { attempts: self.attempts, last_sha: self.tried.last().cloned(), stopped }
    }
}
