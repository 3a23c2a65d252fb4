//! The last stage of every delegated task: stops its processes and exports its work from the sandbox.

use rove_git::worktree::gather::gather;
use rove_git::worktree::sandboxed;
use rove_proto::pb::{Cause, DelegationPhase, DelegationStatus as Status, TaskStatus};
use rove_proto::pull_request::NOTHING_CHANGED;
use rove_runtime::background::Pauses;
use tokio::time::Instant;

use super::{Delegations, NextStep, until};
use crate::features::prelude::*;
use crate::model::delegation::PromptPurpose;
use crate::tasks::sandbox;
use crate::tasks::sandbox::provider::secrets;

const MAX_PATCH_BYTES: usize = 256 << 10;
const OUTAGE_TIMEOUT: Duration = Duration::from_mins(5);
const SIGN_IN_TIMEOUT: Duration = Duration::from_hours(24);
const LONGEST_PUSH_PAUSE: Duration = Duration::from_mins(1);
/// How long to wait until the requests that were just cut off have been charged.
const METER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct ExportedWork {
    head: Option<String>,
    patch: Option<String>,
    is_exact: bool,
}

pub(super) async fn stop_and_commit(core: &Core, task: &Task) -> Result<()> {
    let _lock = core.locks.tasks.lock(&task.id).await;
    stop(core, task).await?;
    let repo = Repo::open(&core.git(&[]).await, &task.checkout().repo).await?;
    let warnings = gather(&repo, task.checkout()).await?;
    super::update(core, &task.id, |it| super::warn_all(it, warnings)).await
}

async fn stop(core: &Core, task: &Task) -> Result<()> {
    for sharer in core.store.tasks().iter().filter(|other| other.sandbox_dir() == task.sandbox_dir()) {
        session::stop_all(core, &sharer.id).await?;
    }
    Ok(())
}

pub(super) async fn close(
    delegations: &Delegations,
    delegation: &Delegation,
    task: Option<&Task>,
    mut ending: Ending,
) -> Result<NextStep> {
    let core = delegations.core;
    let id = &delegation.task;
    let mut errors = Vec::<Error>::new();
    // A deletion holds this lock until it has ended the terminals and exported the commits.
    let lock = core.locks.tasks.lock(id).await;
    if let Some((task, sandbox_dir)) = task.and_then(|task| Some((task, task.sandbox_dir()?))) {
        stop(core, task).await?;
        sandbox::close(core, &sandbox_dir).await;
    }
    drop(lock);
    if let Err(cause) = tasks::verify_clone::discard(&core.home, id).await {
        tracing::warn!(task = %id, "the clone that it was verified in stays: {cause}");
    }
    // If the files filled the disk, committing them would need as much space again.
    let has_room = ending.error.as_ref().is_none_or(|error| variant(&error.reason) != Some(StopReason::DiskFull));
    if let Some(task) = task.filter(|_| has_room && ending.stopped_in == Some(DelegationPhase::Run)) {
        errors.extend(stop_and_commit(core, task).await.err());
    }
    let work = export_work(core, delegation, task).await.map_err(|cause| errors.push(cause)).unwrap_or_default();
    fail_point!("delegation.exported");
    if let (Some(task), Some(head), Some(_)) = (task, &work.head, &delegation.pull)
        && ending.status != Status::Cancelled
    {
        errors.extend(push(delegations, delegation, task, head).await.err());
    }
    fail_point!("delegation.published");
    if ending.status == Status::Completed && !errors.is_empty() {
        ending = Ending { stopped_in: Some(DelegationPhase::Complete), ..Ending::of_error(&errors.remove(0)) };
    }
    let _ = timeout(METER_TIMEOUT, until(core, id, |it| !it.meter.is_waiting_for_replies())).await;
    let is_pushed = ending.status == Status::Completed;
    let now = super::find(core, id.as_str()).await?;
    let described = delegations.describe(&now, &ending, work.head.as_deref().filter(|_| is_pushed)).await;

    let finish = move |it: &mut Delegation, tx: &mut Tx<'_>| {
        super::warn_all(it, errors.iter().map(|error| untrusted::mark(&error.message)));
        if let Err(cause) = described {
            it.warn(format!("The pull request's description was not brought up to date: {cause}"));
        }
        if it.pending_prompts.iter().any(|pending| matches!(pending.purpose, PromptPurpose::Steer(_))) {
            it.warn("The task ended before the child was given all further instructions.");
        }
        if work.patch.as_deref() == Some("") && ending.status == Status::Completed {
            it.warn(NOTHING_CHANGED);
        }
        if let Ok(task) = tx.task(&it.task) {
            it.sandbox.clone_from(&task.workspace.sandbox);
            tx.update_task(&task.id, |task| conclude(task, ending.status))?;
        }
        it.meter.charge_lost_replies();
        (it.head, it.is_patch_exact) = (work.head, work.is_exact);
        it.pending_prompts.clear();
        it.tell(EventKind::Ended, ending.status.name());
        it.stage = Stage::Ended { ending, at: time::now() };
        tx.keep_patch(&it.task, work.patch).map(|()| NextStep::Now)
    };
    core.store.change_delegation(id, finish).await
}

/// Sets the task's status, and withdraws its open questions and awaited reports.
fn conclude(task: &mut Task, status: Status) {
    task.status = if status == Status::Cancelled { TaskStatus::Canceled } else { TaskStatus::InReview };
    task.supervision.gates.iter_mut().for_each(|gate| drop(gate.withdraw()));
    let deliveries = &mut task.supervision.deliveries;
    for delivery in deliveries.newest_first().cloned().collect::<Vec<_>>() {
        if delivery.is_awaited() {
            deliveries.withdraw(&delivery.id);
        }
        deliveries.dismiss(delivery.id.as_str());
    }
}

async fn export_work(core: &Core, delegation: &Delegation, task: Option<&Task>) -> Result<ExportedWork> {
    let repo = Repo::open(&core.git(&[]).await, &delegation.repo).await?;
    let head = match task {
        Some(task) => {
            let _lock = core.locks.tasks.lock(&task.id).await;
            sandboxed::export(&repo, task.checkout()).await?
        }
        None => repo.branch_tip(&delegation.branch).await?.ok_or_else(|| repo.missing_branch(&delegation.branch))?,
    };
    if delegation.verified_head().is_some_and(|verified| verified != head) {
        return Err(Error::new(Code::HeadMoved, "the task's branch is not at the commit that was verified"));
    }
    let whole = sandboxed::patch(&repo, &delegation.base_commit, &head, MAX_PATCH_BYTES).await?;
    let patch = untrusted::disarm_patch(&secrets(core).await.mask(&String::from_utf8_lossy(&whole.bytes)));
    Ok(ExportedWork {
        head: Some(head),
        is_exact: !whole.is_cut && patch.as_bytes() == whole.bytes,
        patch: Some(patch),
    })
}

async fn push(delegations: &Delegations, delegation: &Delegation, task: &Task, head: &str) -> Result<()> {
    let core = delegations.core;
    let repo = Repo::open(&core.git(&[]).await, &task.checkout().repo).await?;
    let began = Instant::now();
    let mut pauses = Pauses::new(Duration::from_secs(1), LONGEST_PUSH_PAUSE);
    let mut is_first_failure = true;
    loop {
        let Err(failed) = delegations.push(delegation, &repo, task, head).await else { return Ok(()) };
        let time_limit = match failed.code() {
            // A team member's work can reach its pull request only by this push, so wait for a sign-in.
            Code::GithubSignedOut if delegation.verified_head().is_some() => SIGN_IN_TIMEOUT,
            _ if failed.cause() == Cause::RemoteRefused => Duration::ZERO,
            Code::PushFailed | Code::TransferFailed | Code::GithubUnavailable => OUTAGE_TIMEOUT,
            _ => Duration::ZERO,
        };
        if began.elapsed() >= time_limit {
            return Err(failed);
        }
        if std::mem::take(&mut is_first_failure) {
            let why = Ending::of_error(&failed).error.unwrap_or_default().message;
            let message = format!("The push has failed, and will be tried again: {why}");
            super::note(core, &task.id, EventKind::Retrying, message).await;
        }
        pauses.wait().await;
    }
}
