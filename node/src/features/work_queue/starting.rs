//! Hands a waiting task to the hub that is to start it, and takes it back or lets it go.

use prost::Message;
use rove_engines::Author;
use rove_git::worktree::{Target, candidate};

use super::request_of;
use crate::features::landing_queue::order;
use crate::features::prelude::*;
use crate::model::job::{Claim, Explanation, Goal, Job, Waiting};
use crate::model::landing_queue::{Entry, QueueKey};

pub(crate) async fn claim(core: &Core, wanted: pb::ClaimRequest) -> Result<pb::Claimed> {
    let id: TaskId = wanted.task_id.as_str().into();
    let _lock = core.locks.tasks.lock(&id).await;
    let task = core.store.task(id.as_str())?;
    let not_waiting = || Error::new(Code::WrongState, "the task does not wait to be started any more");
    let (job, waiting) = task.job.as_ref().zip(task.waiting()).ok_or_else(not_waiting)?;
    if let Some(claim) = &waiting.claim {
        return claimed(&task, job, claim);
    }
    if waiting.after.iter().any(|edge| !edge.landed) {
        return Err(not_waiting());
    }
    let stored = pb::AddRequest { prompt: task.first_prompt().map(str::to_owned), ..request_of(waiting)? };
    let base = base_that_holds(core, &task, waiting, &stored).await?;
    let claim = Claim {
        machine: wanted.machine,
        request_id: format!("{id}/start-{}", waiting.claims + 1).into(),
        request: start_request(&task, job, stored.clone(), base).encode_to_vec(),
    };
    let reply = claimed(&task, job, &claim)?;
    let entry = if let Goal::Land { branch, .. } = &job.goal {
        let queue = QueueKey { repo: task.checkout().repo.clone(), branch: branch.clone() };
        let entry = order::expected_entry(&stored, id.clone(), task.group.clone(), queue);
        let (title, node) = (task.title.clone(), Some(wanted.node_id.clone()));
        Some(Entry { title, node, may_be_empty: task.routine.is_some(), ..entry })
    } else {
        None
    };
    let write = move |tx: &mut Tx<'_>| {
        if tx.is_paused() || tx.task(&id)?.is_being_deleted() {
            return Err(not_waiting());
        }
        entry.map(|entry| tx.put_entry(entry)).transpose()?;
        tx.change_backlog_title(&id, |title| title.started_on = Some(wanted.node_id))?;
        tx.update_task(&id, |task| {
            let Some(waiting) = task.waiting_mut() else { return };
            waiting.why = Explanation::of(format!("it is being started on {}", claim.machine));
            (waiting.claims, waiting.claim) = (waiting.claims + 1, Some(claim));
        })
    };
    core.store.write(write).await?;
    fail_point!("queue.claimed");
    Ok(reply)
}

fn claimed(task: &Task, job: &Job, claim: &Claim) -> Result<pb::Claimed> {
    let is_persons = job.first_prompt.as_ref().is_some_and(|prompt| prompt.author == Author::Person);
    let identity_warning =
        (!is_persons && task.dispatcher.is_none()).then(|| "no person has queued the task".to_owned());
    Ok(pb::Claimed {
        machine: claim.machine.clone(),
        request_id: claim.request_id.to_string(),
        request: Some(rpc::decode(&claim.request)?),
        caller: Some(pb::Caller {
            verified: task.dispatcher.as_ref().map(Into::into),
            identity_warning,
            ..Default::default()
        }),
    })
}

fn start_request(task: &Task, job: &Job, stored: pb::AddRequest, base: String) -> pb::AddRequest {
    let (home, branch) = match &job.goal {
        Goal::Land { home, branch } => (Some(home.to_string()), Some(branch.clone())),
        Goal::Work | Goal::Publish { .. } => (None, None),
    };
    let start = pb::JobStart {
        task_ids: vec![task.id.to_string()],
        group_id: task.group.as_ref().map(ToString::to_string),
        home,
        branch,
        has_waited: true,
        routine_id: task.routine.as_ref().map(ToString::to_string),
    };
    pb::AddRequest {
        repo: vec![task.checkout().repo.to_string_lossy().into_owned()],
        title: Some(task.title.clone()),
        status: Some(task.status.into()),
        pin: task.pinned,
        base_branch: Some(base),
        carry: true,
        no_parent: true,
        judge: None,
        time_limit: Some(job.limits.time_limit_ms.map_or("0".to_owned(), |millis| format!("{millis}ms"))),
        retries: Some(job.limits.retries),
        job: Some(start),
        ..stored
    }
}

/// The base to start from: the task's own if that holds all that it has waited for, and else the remote's copy.
async fn base_that_holds(core: &Core, task: &Task, waiting: &Waiting, request: &pb::AddRequest) -> Result<String> {
    let base = request.base_branch();
    let needs_remote = request.publish || waiting.after.iter().any(|edge| edge.is_on_remote);
    if !needs_remote && waiting.after.iter().all(|edge| edge.commit.is_none()) {
        return Ok(base.to_owned());
    }
    let repo = Repo::open(&core.git(&[]).await, &task.checkout().repo).await?;
    let target = Target::named(&repo, base).await?.ok_or_else(|| repo.missing_branch(base))?;
    let missing_from = async |tip: &str| {
        for edge in waiting.after.iter().filter(|edge| edge.commit.is_some()) {
            if !candidate::holds_changes_of(&repo, tip, edge.commit()).await {
                return Some(edge);
            }
        }
        None
    };
    let lacks = |edge: &pb::Prerequisite| {
        let message = format!("{} ({:?}) has landed, but {base} does not hold it", edge.task_id, edge.title);
        Error::new(Code::BaseMismatch, message).task(&edge.task_id).with(|error| error.branch = Some(base.to_owned()))
    };
    let missing_here = missing_from(&target.base.commit).await;
    if !needs_remote && missing_here.is_none() {
        return Ok(base.to_owned());
    }
    let remote = order::fetched(&repo, target.name()).await.map_err(|cause| missing_here.map_or(cause, lacks))?;
    if !request.publish && missing_here.is_none() && repo.reaches(&target.base.commit, &remote.commit).await {
        return Ok(base.to_owned());
    }
    missing_from(&remote.commit).await.map_or(Ok(remote.name), |edge| Err(lacks(edge)))
}

/// A task that has started elsewhere has its record there from now on. One that has started here has replaced its own.
pub(crate) async fn release(core: &Core, request: pb::ReleaseRequest) -> Result<()> {
    let write = move |tx: &mut Tx<'_>| {
        let is_claimed = |task: &Arc<Task>| {
            task.waiting()
                .and_then(|it| it.claim.as_ref())
                .is_some_and(|it| it.request_id.as_str() == request.request_id)
        };
        let Some(task) = tx.task(&request.task_id.as_str().into()).ok().filter(is_claimed) else { return Ok(()) };
        let Some(waits) = request.waits else { return tx.remove_task(&task.id) };
        // Another attempt of its round may have landed meanwhile.
        if tx.entry(&task.id).is_some_and(|entry| entry.status().is_over()) {
            tx.remove_entry(&task.id)?;
            return tx.remove_task(&task.id);
        }
        tx.remove_entry(&task.id)?;
        let why = Explanation { reason: waits.reason, next: waits.next_command_args };
        tx.update_task(&task.id, |task| task.waiting_mut().map_or((), |it| (it.claim, it.why) = (None, why))).map(drop)
    };
    core.store.write(write).await
}
