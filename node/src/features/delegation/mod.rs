//! Runs a delegated task: prepares it, keeps its engine working, verifies the work and hands it back.
//!
//! Each step reads the stored record, acts on it and stores the next stage, so a restarted node can carry on.

mod archive;
mod close;
pub(crate) mod github_requests;
pub(crate) mod metering;
mod prepare;
pub(crate) mod pull;
mod retention;
mod run;
pub(crate) mod verify;
pub(crate) mod view;

use rove_engines::history::Histories;
use rove_runtime::background::{self, Pauses};

use crate::features::prelude::*;
use crate::store::Change;
use crate::tasks::create;

/// A step that has failed this often in a row fails the task.
const MAX_STEP_FAILURES: u32 = 3;
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(60);
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Delegations {
    core: &'static Core,
    pub github_requests: github_requests::GithubRequests,
    /// The verification command that each task is running, with the end of its output.
    verifying: parking_lot::Mutex<HashMap<TaskId, (String, Vec<u8>)>>,
    histories: Histories,
}

/// When the next step is due.
enum NextStep {
    Now,
    OnChange,
    /// After this long, or earlier if the store changes.
    In(Duration),
    Never,
}

impl Delegations {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self { core, github_requests: <_>::default(), verifying: <_>::default(), histories: <_>::default() }
    }

    /// Starts the delegation if the `add` was for one. Safe to repeat.
    pub(crate) async fn begin_planned(&'static self, plan: &create::AddPlan) -> Result<()> {
        let (create::AddWork::Delegated(policy), [attempt]) = (&plan.work, &plan.attempts[..]) else { return Ok(()) };
        let (task, _lock) = tasks::lock(self.core, attempt.task.as_str()).await?;
        let (id, prompt) = (task.id.clone(), policy.prompt.clone());
        let delegation = Delegation::new(&task, policy.clone());
        let write = move |tx: &mut Tx<'_>| {
            tx.update_task(&id, |task| (task.prompt, task.status) = (Some(prompt), pb::TaskStatus::InProgress))?;
            tx.begin_delegation(delegation)
        };
        if self.core.store.write(write).await? {
            background::spawn("delegation", move || drive(self, task.id.clone()));
        }
        Ok(())
    }

    /// Charges for the replies that the previous node never saw. This must happen before the sandbox can
    /// reach the proxy again. The returned future runs the rest of the delegation.
    pub(crate) async fn claim(&'static self, task: TaskId) -> impl Future<Output = ()> {
        let found = self.core.store.delegation(&task).await.ok().flatten();
        if found.is_some_and(|it| it.meter.is_waiting_for_replies())
            && let Err(cause) = update(self.core, &task, |it| it.meter.charge_lost_replies()).await
        {
            tracing::warn!(%task, "its lost replies stay set aside, and are charged when it ends: {cause}");
        }
        async move {
            self.core.wait_for_old_git().await;
            drive(self, task).await;
        }
    }
}

pub(crate) async fn find(core: &Core, id: &str) -> Result<Delegation> {
    match (core.store.delegation(&id.into()).await?, core.store.task(id)) {
        (Some(delegation), _) => Ok(delegation),
        (None, Ok(task)) if task.is_delegated() && task.folder().is_none() => {
            Err(Error::new(Code::TaskBusy, "the task's sandbox is still being made").task(id))
        }
        (None, _) => Err(Error::new(Code::TaskNotFound, format!("no delegated task has the id {id}"))),
    }
}

/// Starts to end the task as cancelled, unless it is ending already.
pub(crate) async fn cancel(core: &Core, task: &TaskId) -> Result<()> {
    end(core, task, Ending::stopped(StopReason::Cancelled, "The caller cancelled the task.")).await.map(drop)
}

/// Adds an event, if the task is a delegated one.
pub(crate) async fn note(core: &Core, task: &TaskId, kind: EventKind, message: String) {
    let _ = update(core, task, move |it| it.tell(kind, message)).await;
}

/// Fails a delegated task whose sandbox has run out of disk space. Returns false if no delegation is running.
pub(crate) async fn fail_for_full_disk(core: &Core, task: &TaskId, why: &str) -> Result<bool> {
    if core.store.delegation(task).await?.is_none_or(|it| it.has_ended()) {
        return Ok(false);
    }
    let message = format!("{why} What it had not committed is still in its folder.");
    end(core, task, Ending::stopped(StopReason::DiskFull, message)).await.map(|_| true)
}

async fn update(core: &Core, task: &TaskId, change: impl Change<Delegation>) -> Result<()> {
    let apply = |it: &mut Delegation, _: &mut Tx<'_>| {
        change(it);
        Ok(())
    };
    core.store.change_delegation(task, apply).await
}

/// Makes a change, unless the task has begun to end meanwhile.
async fn advance(core: &Core, task: &TaskId, change: impl Change<Delegation>) -> Result<NextStep> {
    let unless_ending = move |it: &mut Delegation| {
        if it.ending().is_none() {
            change(it);
        }
    };
    update(core, task, unless_ending).await.map(|()| NextStep::Now)
}

fn warn_all(delegation: &mut Delegation, warnings: impl IntoIterator<Item: Into<String>>) {
    for warning in warnings {
        delegation.warn(warning);
    }
}

async fn end(core: &Core, task: &TaskId, ending: Ending) -> Result<NextStep> {
    advance(core, task, move |it| it.close(ending)).await
}

async fn drive(delegations: &'static Delegations, task: TaskId) {
    let core = delegations.core;
    let mut changes = core.store.changes();
    let mut failures = 0;
    let mut pauses = Pauses::new(FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE);
    loop {
        changes.mark_unchanged();
        let next = step(delegations, &task).await;
        if next.is_ok() {
            failures = 0;
            pauses.reset();
        }
        match next {
            Ok(NextStep::Now) => {}
            Ok(NextStep::OnChange) => drop(changes.changed().await),
            Ok(NextStep::In(pause)) => drop(timeout(pause, changes.changed()).await),
            Ok(NextStep::Never) => return,
            Err(cause) => {
                failures += 1;
                tracing::warn!(%task, "a step of the delegation has failed: {cause}");
                if failures >= MAX_STEP_FAILURES || cause.code() == Code::SecretFound {
                    // If ending the task fails too, the loop tries again.
                    let _ = end(core, &task, Ending::of_error(&cause)).await;
                }
                pauses.wait().await;
            }
        }
    }
}

async fn step(delegations: &'static Delegations, id: &TaskId) -> Result<NextStep> {
    let core = delegations.core;
    let Some(delegation) = core.store.delegation(id).await? else { return Ok(NextStep::Never) };
    let task = core.store.task(id.as_str()).ok().filter(|task| !task.is_being_deleted() && task.folder().is_some());
    match (&delegation.stage, task) {
        (Stage::Ended { .. }, _) => {
            let next = archive::write(core, &delegation).await?;
            retention::delete_old_failures(core).await;
            Ok(next)
        }
        (Stage::Closing(ending), task) => close::close(delegations, &delegation, task.as_deref(), ending.clone()).await,
        (_, None) => {
            end(core, id, Ending::stopped(StopReason::TaskRemoved, "The task or its sandbox was removed.")).await
        }
        (Stage::Preparing, Some(task)) => prepare::prepare(delegations, &delegation, &task).await,
        (Stage::Running, Some(task)) => run::step(delegations, &task).await,
        (Stage::AwaitingBudget, Some(_)) => Ok(NextStep::OnChange),
        (Stage::Verifying, Some(task)) => verify::verify(delegations, &delegation, &task).await,
    }
}

pub(crate) async fn until(core: &Core, task: &TaskId, test: impl Fn(&Delegation) -> bool) -> Result<Delegation> {
    let mut changes = core.store.changes();
    loop {
        match find(core, task.as_str()).await? {
            delegation if test(&delegation) => return Ok(delegation),
            _ => changes.changed().await.map_err(Error::internal)?,
        }
    }
}
