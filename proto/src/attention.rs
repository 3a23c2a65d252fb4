//! The groups of `context`.

use crate::pb;

/// The number is the rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttentionGroup {
    WaitingOnYou = 0,
    Landing = 1,
    ReadyForReview = 2,
    Working = 3,
    Idle = 4,
    Unknown = 5,
}

impl AttentionGroup {
    fn name(self) -> &'static str {
        match self {
            Self::WaitingOnYou => "waiting-on-you",
            Self::Landing => "landing",
            Self::ReadyForReview => "ready-for-review",
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

impl pb::TaskSummary {
    pub fn of(task: pb::Task, group: AttentionGroup) -> Self {
        let (task_id, task) =
            (task.id.clone(), Some(pb::Task { prompt: None, notes: None, handles: Vec::new(), ..task }));
        Self { task_id, task, group: group.name().to_owned(), rank: group as u32, ..Default::default() }
    }
}

impl pb::TaskSituation {
    pub fn of(task: pb::Task, group: AttentionGroup) -> Self {
        let (pr, check_state) = task.rolled_up_pull().map(|pull| (pull.number, pull.check_state)).unzip();
        let pb::Task { id: task_id, title, branch, report, machine, landed, .. } = task;
        Self {
            task_id,
            title,
            branch,
            group: group.name().to_owned(),
            rank: group as u32,
            activity: None,
            report,
            machine,
            pr,
            check_state,
            reason: None,
            landed,
        }
    }
}
