//! The record of a task's merges into its base.

use rove_git::worktree::EarlierLanding;
use rove_runtime::prelude::*;

use super::Workspace;

/// A merge of the branch of one of a task's repositories.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Merged {
    pub part: usize,
    pub on: String,
    /// The merge commit.
    pub commit: String,
    /// The branch's commit that was merged. `fork` is where the branch had left `on`.
    pub tip: String,
    pub fork: String,
    /// The merge was made in the task's own repository, and not on another machine.
    pub is_here: bool,
    /// The merge was made on another machine and was not a squash, so that machine has every commit.
    pub is_whole_elsewhere: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Landed {
    pub on: String,
    pub commit: String,
    pub at: i64,
    /// The tip of each repository's branch at that time.
    pub tips: Vec<Option<String>>,
}

impl Merged {
    pub(crate) fn as_earlier(&self) -> EarlierLanding<'_> {
        EarlierLanding { tip: &self.tip, commit: &self.commit }
    }
}

impl From<&Landed> for pb::LandedAt {
    fn from(landed: &Landed) -> Self {
        Self { on: landed.on.clone(), commit: landed.commit.clone(), at: time::iso(landed.at) }
    }
}

impl Workspace {
    pub(crate) fn merge_of(&self, part: usize) -> Option<&Merged> {
        self.merges.iter().find(|merged| merged.part == part)
    }

    /// The latest merge that took any of the branch's commits: the task's own, or that of the task it was cut from.
    pub(crate) fn earlier_merge_of(&self, part: usize) -> Option<&Merged> {
        self.merge_of(part).or_else(|| self.base_merges.iter().find(|merged| merged.part == part))
    }
}
