//! What has landed, and what was sent back. A task may have several rows, which the hub makes one.

use crate::api::verbs::prelude::*;
use crate::model::{QueueStep, QueueStepKind};

pub(super) async fn landed(
    core: &Core,
    steps: &[QueueStep],
    tasks: &[Arc<Task>],
    since: i64,
) -> Result<pb::LandedDigest> {
    let reasons = core.store.reasons_of_choices().await?;
    let is_landing = |step: &&QueueStep| matches!(step.kind, QueueStepKind::Landed | QueueStepKind::LandedAndGone);
    let by_queue = steps.iter().filter(is_landing).map(|step| pb::LandedTask {
        task_id: step.task.to_string(),
        title: step.title.clone(),
        landed_on: step.note.clone(),
        commit: step.commit.clone(),
        at: time::iso(step.at),
        chosen_because: reasons.get(&step.task).cloned(),
        repo: step.repo.to_string_lossy().into_owned(),
        is_from_queue: step.kind == QueueStepKind::Landed,
        ..Default::default()
    });
    let since = time::iso(since);
    let by_record = tasks.iter().filter_map(|task| landing_of(task)).filter(|row| row.at >= since);
    Ok(pb::LandedDigest { tasks: by_queue.chain(by_record).collect(), ..Default::default() })
}

fn landing_of(task: &Task) -> Option<pb::LandedTask> {
    let pulls = &task.supervision.pulls;
    let (landed_on, commit, at) = task.landing()?;
    let is_merged = |pull: &&pb::PrStatus| pull.lifecycle() == pb::PrLifecycle::Merged;
    let pull = pulls.merged().or_else(|| pulls.attached.values().find(is_merged));
    Some(pb::LandedTask {
        task_id: task.id.to_string(),
        title: task.title.clone(),
        landed_on,
        commit,
        at: time::iso(at),
        pull_request: pull.map(|pull| pull.url.clone()),
        repo: task.project().to_string_lossy().into_owned(),
        ..Default::default()
    })
}

pub(super) fn sent_back(steps: &[QueueStep]) -> pb::SentBackDigest {
    let rows = steps.iter().filter(|step| step.kind == QueueStepKind::SentBack).map(|step| pb::SentBackTask {
        task_id: step.task.to_string(),
        title: step.title.clone(),
        times: 1,
        reason: step.note.clone(),
        at: time::iso(step.at),
        ..Default::default()
    });
    pb::SentBackDigest { tasks: rows.collect(), ..Default::default() }
}
