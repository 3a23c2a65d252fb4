//! The policy on a delegated task: it prepares the task, keeps its engine going, verifies it and hands the work back.
//!
//! Each step reads the record, does what that calls for, and writes the next stage. So a new node simply goes on.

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

use std::collections::HashMap;
use std::time::Duration;

use rove_git::repo;
use rove_proto::ids::TaskId;
use rove_proto::{Code, Error, Result, pb};
use rove_runtime::background::Pauses;
use tokio::time::timeout;

use crate::Node;
use crate::model::Task;
use crate::model::delegation::{Delegation, Ending, Stage};

/// A step that has failed this often in a row fails the task.
const MAX_FAULTS: u32 = 3;
const DISK_FULL: &str = "disk_full";
const LONGEST_FAULT_PAUSE: Duration = Duration::from_secs(60);
const FAULT_PAUSE: Duration = Duration::from_secs(1);

/// The verification command that each task is running, with the end of its output.
#[derive(Default)]
pub(crate) struct Live(parking_lot::Mutex<HashMap<TaskId, (String, Vec<u8>)>>);

/// When the next step is due.
enum Next {
    Now,
    OnChange,
    /// Or on a change before that.
    In(Duration),
    Never,
}

/// For a task whose sandbox has been made. Safe to repeat.
pub(crate) async fn begin(node: &'static Node, task: &Task, policy: pb::DelegationPolicy) -> Result<()> {
    let (id, prompt, delegation) = (task.id.clone(), policy.prompt.clone(), Delegation::new(task, policy));
    let write = move |tx: &mut crate::store::Tx<'_>| {
        tx.update_task(&id, |task| (task.prompt, task.status) = (Some(prompt), pb::TaskStatus::InProgress))?;
        tx.begin_delegation(delegation)
    };
    if node.store.write(write).await? {
        let id = task.id.clone();
        rove_runtime::background::spawn("delegation", move || drive(node, id.clone()));
    }
    Ok(())
}

/// Before any sandbox can reach the proxy again.
pub(crate) async fn resume(node: &'static Node) -> Result<()> {
    for Delegation { task, meter, .. } in node.store.unarchived_delegations().await? {
        if meter.is_waiting_for_replies() {
            node.store
                .change_delegation(&task, |it, _| {
                    it.meter.charge_lost_replies();
                    Ok(())
                })
                .await?;
        }
        tokio::spawn(async move {
            repo::wait_for_orphans(&node.git_fence()).await;
            rove_runtime::background::supervise("delegation", move || drive(node, task.clone())).await;
        });
    }
    Ok(())
}

pub(crate) async fn find(node: &Node, id: &str) -> Result<Delegation> {
    match (node.store.delegation(&id.into()).await?, node.store.task(id)) {
        (Some(delegation), _) => Ok(delegation),
        (None, Ok(task)) if task.is_delegated() && task.folder().is_none() => {
            Err(Error::new(Code::TaskBusy, "the task's sandbox is still being made").task(id))
        }
        (None, _) => Err(Error::new(Code::TaskNotFound, format!("no delegated task has the id {id}"))),
    }
}

/// Adds an event, if the task is a delegated one.
pub(crate) async fn note(node: &Node, task: &TaskId, kind: &'static str, message: String) {
    let _ = node
        .store
        .change_delegation(task, move |it, _| {
            it.tell(kind, message);
            Ok(())
        })
        .await;
}

/// Fails a delegated task whose sandbox has outgrown its room. Returns false if no delegation is under way in it.
pub(crate) async fn end_for_want_of_room(node: &Node, task: &TaskId, why: &str) -> Result<bool> {
    if node.store.delegation(task).await?.is_none_or(|it| it.has_ended()) {
        return Ok(false);
    }
    let message = format!("{why} What it had not committed is still in its folder.");
    end(node, task, Ending::failed(DISK_FULL, message)).await.map(|_| true)
}

/// Makes a change, unless the task has been sent to its end meanwhile.
async fn advance(
    node: &Node,
    task: &TaskId,
    change: impl FnOnce(&mut Delegation) + Clone + Send + 'static,
) -> Result<Next> {
    let unless_ending = move |it: &mut Delegation| {
        if it.ending().is_none() {
            change(it);
        }
    };
    node.store
        .change_delegation(task, |it, _| {
            unless_ending(it);
            Ok(Next::Now)
        })
        .await
}

async fn end(node: &Node, task: &TaskId, ending: Ending) -> Result<Next> {
    advance(node, task, move |it| it.close(ending)).await
}

async fn drive(node: &'static Node, task: TaskId) {
    let mut changes = node.store.changes();
    let mut faults = 0;
    let mut pauses = Pauses::new(FAULT_PAUSE, LONGEST_FAULT_PAUSE);
    loop {
        changes.mark_unchanged();
        let next = step(node, &task).await;
        if next.is_ok() {
            faults = 0;
            pauses.reset();
        }
        match next {
            Ok(Next::Now) => {}
            Ok(Next::OnChange) => drop(changes.changed().await),
            Ok(Next::In(pause)) => drop(timeout(pause, changes.changed()).await),
            Ok(Next::Never) => return,
            Err(cause) => {
                faults += 1;
                tracing::warn!(%task, "a step of the delegation has failed: {cause}");
                if faults >= MAX_FAULTS || cause.code() == Code::SecretFound {
                    // If even this fails, the next round tries again.
                    let _ = end(node, &task, Ending::of_error(&cause)).await;
                }
                pauses.wait().await;
            }
        }
    }
}

async fn step(node: &'static Node, id: &TaskId) -> Result<Next> {
    let Some(delegation) = node.store.delegation(id).await? else { return Ok(Next::Never) };
    let task = node.store.task(id.as_str()).ok().filter(|task| !task.is_being_deleted() && task.folder().is_some());
    match (&delegation.stage, task) {
        (Stage::Ended { .. }, _) => {
            let next = archive::write(node, &delegation).await?;
            retention::delete_old_failures(node).await;
            Ok(next)
        }
        (Stage::Closing(ending), task) => close::close(node, &delegation, task.as_deref(), ending.clone()).await,
        (_, None) => end(node, id, Ending::cancelled("task_removed", "The task or its sandbox was removed.")).await,
        (Stage::Preparing, Some(task)) => prepare::prepare(node, &delegation, &task).await,
        (Stage::Running, Some(task)) => run::look(node, &task).await,
        (Stage::AwaitingBudget, Some(_)) => Ok(Next::OnChange),
        (Stage::Verifying, Some(task)) => verify::verify(node, &delegation, &task).await,
    }
}

/// Waits until the delegation passes `test`.
pub(crate) async fn until(node: &Node, task: &TaskId, test: impl Fn(&Delegation) -> bool) -> Result<Delegation> {
    let mut changes = node.store.changes();
    loop {
        match find(node, task.as_str()).await? {
            delegation if test(&delegation) => return Ok(delegation),
            _ => changes.changed().await.map_err(Error::internal)?,
        }
    }
}
