//! A run that puts its task in the queue for work, in place of prompting an engine itself.

use rove_proto::pb::RunStatus;

use super::old_tasks;
use crate::features::prelude::*;
use crate::features::work_queue::adding::{self, Drafter, Requester};
use crate::model::RoutineRun;
use crate::model::supervision::Blocker;

/// The `add` of each run, without its title and its prompt.
pub(super) fn request(routine: &Routine) -> pb::AddRequest {
    let wishes = routine.lands.clone().unwrap_or_default();
    pb::AddRequest {
        repo: routine.repo.iter().map(|repo| repo.to_string_lossy().into_owned()).collect(),
        command: routine.vendor.clone(),
        model: routine.model.clone(),
        effort: routine.effort.clone(),
        base_branch: routine.base_ref.clone(),
        queue: true,
        land: routine.lands.is_some(),
        no_check: wishes.no_check,
        push: wishes.push,
        ..Default::default()
    }
}

pub(super) async fn queue_task(
    core: &'static Core,
    routine: &Routine,
    folder: &Path,
    run: &mut RoutineRun,
) -> Result<RunStatus> {
    let is_own = |task: &&Arc<Task>| task.routine.as_ref() == Some(&routine.id) && task.waiting().is_some();
    // A webhook's event comes only once, and a person has asked for a manual run.
    if let Some(earlier) = core.store.tasks().iter().find(is_own).filter(|_| run.trigger == pb::RunTrigger::Scheduled) {
        run.blocked = Some(Blocker::Busy.verdict(Some(format!("{} still waits for room", earlier.id))));
        return Ok(RunStatus::SkippedBlocked);
    }
    old_tasks::make_room(core, routine).await?;
    let event = run.event.as_ref().map(|event| format!("{}\n\n", event.line)).unwrap_or_default();
    let request = pb::AddRequest {
        title: Some(format!("{} #{}", routine.name, run.number)),
        prompt: Some(event + routine.prompt.as_deref().unwrap_or_default()),
        ..request(routine)
    };
    let repo = Repo::open(&core.git(&[]).await, folder).await?;
    let drafts = Drafter::new(core, &repo, &request, false).await?.draft(&request, &Requester::default())?;
    let tasks: Vec<_> =
        drafts.into_iter().map(|(task, _)| Task { routine: Some(routine.id.clone()), ..task }).collect();
    let queued = RoutineRun { tab: tasks.first().map(Task::first_tab), has_queued: true, ..run.clone() };
    let stored = queued.clone();
    core.store.write(move |tx| adding::insert(tx, tasks).and_then(|()| tx.put_run(&stored))).await?;
    *run = queued;
    Ok(RunStatus::Dispatched)
}
