//! Prompts that are sent only if the task can use them. Of two that come together, one passes.

use std::collections::HashSet;

use parking_lot::Mutex;
use rove_proto::ids::TaskId;
use rove_proto::{pb, time};

use crate::Node;
use crate::model::Task;
use crate::model::supervision::{Scope, verdict};

/// The tasks that such a prompt is on its way into.
#[derive(Default)]
pub(crate) struct Ticks(Mutex<HashSet<TaskId>>);

pub(crate) struct Claim {
    node: &'static Node,
    task: TaskId,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.node.ticks.0.lock().remove(&self.task);
    }
}

pub(crate) fn runnability(node: &Node, task: &Task, scope: &Scope) -> pb::Runnability {
    let is_claimed = node.ticks.0.lock().contains(&task.id);
    verdict(task, &node.store.tabs(&task.id), scope, is_claimed, time::now())
}

/// The task reads as busy for as long as the claim is held.
pub(crate) fn claim(node: &'static Node, task: &Task, scope: &Scope) -> Result<Claim, pb::Runnability> {
    let mut claimed = node.ticks.0.lock();
    // Read again under the lock, since the last claim may have ended only just now.
    let fresh = node.store.task(task.id.as_str());
    let task = fresh.as_deref().unwrap_or(task);
    let verdict = verdict(task, &node.store.tabs(&task.id), scope, claimed.contains(&task.id), time::now());
    if !verdict.run {
        return Err(verdict);
    }
    claimed.insert(task.id.clone());
    Ok(Claim { node, task: task.id.clone() })
}
