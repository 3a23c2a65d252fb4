//! What a task remembers of its landings.

use rove_git::worktree::EarlierLanding;
use rove_proto::{pb, time};
use serde::{Deserialize, Serialize};

use super::Workspace;

/// A merge of one part's branch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Merged {
    pub part: usize,
    pub on: String,
    /// The commit that it made.
    pub commit: String,
    /// The branch's commit that it took, and where that had parted from `on`.
    pub tip: String,
    pub fork: String,
    /// It was made in the part's own repository, and not on another machine.
    pub is_here: bool,
    /// It was made on another machine, and was no squash, so that one has every commit.
    pub is_whole_elsewhere: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Landed {
    pub on: String,
    pub commit: String,
    pub at: i64,
    /// Where each part's branch stood.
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

    /// The merge that took some of the part's commits: its own, or else that of the task which it was cut from.
    pub(crate) fn earlier_merge_of(&self, part: usize) -> Option<&Merged> {
        self.merge_of(part).or_else(|| self.base_merges.iter().find(|merged| merged.part == part))
    }
}
