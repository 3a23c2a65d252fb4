use rove_proto::pb::{LandApproveReply, LandApproveRequest};

use crate::api::verbs::prelude::*;
use crate::features::jobs::publishing;
use crate::features::landing_queue::LandingQueues;
use crate::model::job::{Goal, Phase};
use crate::model::landing_queue::{Entry, EntryState};

pub(crate) async fn land_approve(
    call: Call,
    request: LandApproveRequest,
    queues: &'static LandingQueues,
) -> Result<LandApproveReply> {
    let (core, id): (_, TaskId) = (call.core, request.task_id.as_str().into());
    call.admit_landing().await?;
    if core.store.entry(id.as_str()).is_none() {
        return approve_publishing(&call, &request).await;
    }
    let record = call.request.clone();
    let write = move |tx: &mut Tx<'_>| {
        let Some(Entry { state: EntryState::NeedsApproval { files }, .. }) = tx.entry(&id) else {
            return Err(needs_none(&id));
        };
        let mut entry = tx.entry(&id).ok_or_else(|| needs_none(&id))?;
        let reply = reply(&request, entry.commit(), files)?;
        entry.approved = Some(reply.commit.clone());
        entry.enter(EntryState::Queued);
        tx.put_entry(entry).and_then(|()| tx.answer(&record, reply))
    };
    core.store.write(write).await.inspect(|_| queues.wake())
}

async fn approve_publishing(call: &Call, request: &LandApproveRequest) -> Result<LandApproveReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let is_asking = |job: &_| {
        matches!(
            job,
            crate::model::job::Job { goal: Goal::Publish { .. }, phase: Phase::Stuck { needs_prompt: false, .. }, .. }
        )
    };
    let mut job = task.job.clone().filter(is_asking).ok_or_else(|| needs_none(&task.id))?;
    let (_, commit, files) = publishing::guarded_changes(&call.git().await, &task).await?;
    if files.is_empty() {
        return Err(needs_none(&task.id));
    }
    let reply = reply(request, &commit, files)?;
    if let Goal::Publish { approved, .. } = &mut job.goal {
        *approved = Some(commit);
    }
    job.try_again();
    call.core.store.update_task(&task.id, |task| task.job = Some(job)).await.map(|_| reply)
}

fn needs_none(task: &TaskId) -> Error {
    Error::new(Code::WrongState, "the task has no commit that waits for an approval")
        .task(task)
        .next(["api", "land-queue"])
}

fn reply(request: &LandApproveRequest, commit: &str, files: Vec<String>) -> Result<LandApproveReply> {
    if let Some(seen) = request.expect_tip.as_ref().filter(|seen| !commit.starts_with(&seen.to_ascii_lowercase())) {
        return Err(Error::new(Code::HeadMoved, format!("the commit that waits is {commit}, and not {seen}")));
    }
    Ok(LandApproveReply { ok: true, task_id: request.task_id.clone(), commit: commit.to_owned(), files })
}
