//! Reserves a task while a conditional prompt is sent, so that only one of two concurrent prompts gets through.

use crate::model::supervision::{PromptScope, verdict};
use crate::tasks::prelude::*;

pub(crate) struct PromptClaim {
    core: &'static Core,
    task: TaskId,
}

impl Drop for PromptClaim {
    fn drop(&mut self) {
        self.core.locks.prompt_claims.lock().remove(&self.task);
    }
}

/// The task reads as busy for as long as the claim is held.
pub(crate) fn claim(core: &'static Core, task: &Task, scope: &PromptScope) -> Result<PromptClaim, pb::Runnability> {
    let mut claimed = core.locks.prompt_claims.lock();
    // Read again under the lock, since the last claim may have ended only just now.
    let fresh = core.store.task(task.id.as_str());
    let task = fresh.as_deref().unwrap_or(task);
    let verdict = verdict(task, &core.store.tabs(&task.id), scope, claimed.contains(&task.id), time::now());
    if !verdict.run {
        return Err(verdict);
    }
    claimed.insert(task.id.clone());
    Ok(PromptClaim { core, task: task.id.clone() })
}
