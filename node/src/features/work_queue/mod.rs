//! The tasks that wait on this machine for room. Its hub decides when and where each one starts.

pub(crate) mod adding;
pub(crate) mod starting;

use prost::Message;
use rove_runtime::daemon::{Daemon, Inherit};

use crate::features::landing_queue::LandingQueues;
use crate::features::prelude::*;
use crate::model::job::{Explanation, Waiting};
use crate::model::{QueueStep, QueueStepKind};

/// Longer than a hub takes to stop this node, so that `rove daemon stop` is not undone.
const HUB_GRACE: Duration = Duration::from_secs(3);

const DEBOUNCE: Duration = Duration::from_millis(100);

pub(crate) fn request_of(waiting: &Waiting) -> Result<pb::AddRequest> {
    rpc::decode(&waiting.request)
}

pub(crate) fn store_request(waiting: &mut Waiting, request: &pb::AddRequest) {
    waiting.needs.engine = request.tier.map_or_else(|| request.command().to_owned(), |_| request.tier().selector());
    waiting.request = request.encode_to_vec();
}

pub(crate) fn step(task: &Task, kind: QueueStepKind, note: impl Into<String>) -> QueueStep {
    let (title, repo) = (task.title.clone(), task.project().to_owned());
    QueueStep { kind, at: time::now(), task: task.id.clone(), title, repo, note: note.into(), commit: None }
}

/// The waiting tasks, in the order that they would start.
pub(crate) fn in_order(core: &Core) -> Vec<Arc<Task>> {
    let mut tasks: Vec<_> =
        core.store.read(|cache| cache.tasks().filter(|it| it.waiting().is_some()).cloned().collect());
    tasks.sort_by_key(|task| std::cmp::Reverse(task.waiting().map(|waiting| waiting.priority)));
    tasks
}

/// Applies what the hub has found out about the waiting tasks.
pub(crate) async fn take_advice(core: &Core, advice: &pb::QueueAdvice) -> Result<()> {
    let (reasons, landed) = (advice.reasons.clone(), advice.landed.clone());
    if reasons.is_empty() && landed.is_empty() {
        return Ok(());
    }
    let write = move |tx: &mut Tx<'_>| {
        for pb::WaitReason { task_id, reason, next_command_args } in reasons {
            let Some(task) = tx.task(&task_id.into()).ok().filter(|task| task.waiting().is_some()) else { continue };
            let why = Explanation { reason, next: next_command_args };
            tx.update_task(&task.id, |task| task.waiting_mut().map_or((), |waiting| waiting.why = why))?;
        }
        for found in landed {
            let id = found.prerequisite.as_ref().map_or("", |it| &it.task_id);
            tx.meet(id, |task| Some(adding::edge(&found, &task.waiting()?.needs)))?;
        }
        Ok(())
    };
    core.store.write(write).await
}

/// Starts this machine's hub whenever a queue needs one. Nobody may ever call it here, and it may crash in the night.
pub(crate) async fn keep_hub_running(core: &'static Core, queues: &LandingQueues) {
    let has_work = || core.store.read(|it| !it.entries.is_empty() || it.tasks().any(|task| task.waiting().is_some()));
    let mut changes = core.store.changes();
    loop {
        if queues.checks.has_hub() {
            queues.checks.until_hub_has_left().await;
            sleep(HUB_GRACE).await;
        } else if has_work() {
            if let Err(cause) = Daemon::Hub.reach(&core.home, Inherit::LoginOnly).await {
                tracing::warn!("the queues have no hub: {cause}");
            }
            sleep(HUB_GRACE).await;
        } else {
            let _ = changes.changed().await;
            sleep(DEBOUNCE).await;
        }
    }
}
