//! The branches that a call's tasks would land on, which a hub names when the tasks are on another machine.

use crate::pb::{Caller, Revision};

impl Caller {
    /// The branch on the caller's machine that one repository of a task is to be compared with, and its tip.
    pub fn target(&self, task: &str, part: usize) -> Option<&Revision> {
        let found = self.targets.iter().find(|target| target.task_id == task && target.part as usize == part)?;
        found.branch.as_ref().filter(|branch| is_commit_id(&branch.commit))
    }
}

/// Whether the text is a commit's full id, and so is safe on a command line.
pub fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
