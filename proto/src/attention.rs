//! The groups of `context`.

use crate::pb;
use crate::states::variant_name;

/// The number is the rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttentionGroup {
    WaitingOnYou = 0,
    Landing = 1,
    ReadyForReview = 2,
    Working = 3,
    Idle = 4,
    Unknown = 5,
}

impl pb::TaskSummary {
    pub fn attention_group(&self) -> AttentionGroup {
        use AttentionGroup::*;
        let known = [WaitingOnYou, Landing, ReadyForReview, Working, Idle];
        known.into_iter().find(|group| *group as u32 == self.rank).unwrap_or(Unknown)
    }

    pub fn of(task: pb::Task, group: AttentionGroup) -> Self {
        let (task_id, task) =
            (task.id.clone(), Some(pb::Task { prompt: None, notes: None, handles: Vec::new(), ..task }));
        Self { task_id, task, group: variant_name(group), rank: group as u32, ..Default::default() }
    }
}

impl pb::TaskSituation {
    pub fn of(task: pb::Task, group: AttentionGroup) -> Self {
        let (pr, check_state) = task.rolled_up_pull().map(|pull| (pull.number, pull.check_state)).unzip();
        let pb::Task { id: task_id, title, branch, report, machine, landed, job, .. } = task;
        Self {
            task_id,
            title,
            branch,
            group: variant_name(group),
            rank: group as u32,
            activity: None,
            report,
            machine,
            pr,
            check_state,
            reason: None,
            landed,
            job,
        }
    }
}
