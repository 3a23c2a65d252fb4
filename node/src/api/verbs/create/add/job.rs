//! Gives a new task its job, and a task that has waited its slot.

use rove_engines::Author;
use rove_proto::pb::AddRequest;

use super::engines::AttemptDraft;
use super::spec::NewTask;
use crate::api::verbs::prelude::*;
use crate::api::vitals;
use crate::model::job::{FirstPrompt, Goal, Job, Phase};

/// `None` if the request asks for no job.
pub(super) fn parse(request: &AddRequest) -> Result<Option<Job>> {
    let Some(limits) = request.limits()? else { return Ok(None) };
    let start = request.job.clone().unwrap_or_default();
    if !start.task_ids.iter().all(|id| ids::is_ulid(id)) {
        return Err(Error::new(Code::BadFlag, "a task's id is a ULID"));
    }
    let goal = match start.home.zip(start.branch) {
        Some((home, branch)) if request.land => Goal::Land { home: home.into(), branch },
        _ if request.land => return Err(Error::new(Code::Unsupported, "only a hub can prepare a task's landing")),
        _ if request.publish => Goal::Publish { strategy: request.strategy(), approved: None },
        _ => Goal::Work,
    };
    let prompt =
        FirstPrompt { text: request.prompt().to_owned(), author: Author::Other, expects_report: request.expect_report };
    Ok(Some(Job::new(goal, Phase::Working { since: Some(time::now()) }, limits, Some(prompt))))
}

/// Refuses before anything is made, so that a task that has waited can wait on, or start elsewhere.
pub(super) async fn take_slot(
    call: &Call,
    task: &NewTask<'_>,
    draft: &AttemptDraft,
) -> Result<Option<session::room::Slot>> {
    let Some(id) = task.job_start.filter(|start| start.has_waited).and_then(|start| start.task_ids.first()) else {
        return Ok(None);
    };
    let slot = session::room::reserve_queued(call.core, &id.as_str().into(), &draft.pin).await?;
    match vitals::missing_engines(call.core, &[], vec![draft.pin.command.clone()]).await?.pop() {
        Some(engine) => Err(Error::new(Code::NoMachineAvailable, format!("lacks the engine {engine}"))),
        None => Ok(Some(slot)),
    }
}
