//! Starts a sleeping engine again, with its conversation.

use rove_engines::Catalog;

use super::slot::reserve_direct;
use crate::tasks::prelude::*;
use crate::tasks::session::{Started, launch, stop};
use crate::tasks::{self, workspace};

/// Wakes the task's engine if it sleeps. The caller does not hold the task's lock.
pub(crate) async fn wake(core: &'static Core, task: &TaskId) -> Result<()> {
    if super::is_asleep(core, &TabKey::new(task, &TabId::first())) {
        let (task, _lock) = tasks::lock(core, task.as_str()).await?;
        wake_locked(core, task, &pb::Caller::default()).await?;
    }
    Ok(())
}

/// `None` if the engine does not sleep. After a failure it sleeps on. The engine gets the variables that it was started
/// with, or those of `caller` if the node has restarted since. The caller holds the task's lock.
pub(crate) async fn wake_locked(core: &'static Core, task: Arc<Task>, caller: &pb::Caller) -> Result<Option<Started>> {
    let key = task.first_tab();
    let Some(before) = core.store.tab(&key).filter(Tab::is_asleep) else { return Ok(None) };
    let max_live = Catalog(&Settings::read(&core.home).await?).max_live()?;
    let _slot = reserve_direct(core, &task.id, max_live).await.map_err(|full| full.task(&task.id))?;
    let remembered = core.occupancy.variables.lock().get(&task.id).cloned();
    let caller = pb::Caller { env: remembered.unwrap_or_else(|| caller.env.clone()), ..caller.clone() };
    let task = workspace::ensure(core, &core.git(&caller.env).await, task).await?;
    match launch(core, &task, &caller, &format!("wake-{}", ids::fresh::<String>()), None).await {
        Ok(mut started) => {
            if let Some(lost) = before.conversation.filter(|_| !started.reply.resumed()) {
                started.warnings.push(lost_conversation(&lost.id));
            }
            Ok(Some(started))
        }
        Err(error) => {
            // With no answer from the PTY host, the engine may be running after all.
            if error.code() != Code::EngineProbeFailed && !super::is_asleep(core, &key) {
                stop(core, &key).await?;
                core.store.write(move |tx| tx.put_tab(before)).await?;
            }
            Err(error)
        }
    }
}

pub(crate) fn lost_conversation(id: &str) -> String {
    format!("the conversation {id} could not be resumed, so this is a new one")
}

/// Wakes an engine for the prompts that are stored for it. On a full machine, the next try may do better.
pub(super) async fn wake_for_prompts(core: &'static Core, id: TaskId) {
    let Ok((task, _lock)) = tasks::lock(core, id.as_str()).await else { return };
    let key = task.first_tab();
    match wake_locked(core, task, &pb::Caller::default()).await {
        Err(cause) if !matches!(cause.code(), Code::EngineLimit | Code::EngineProbeFailed) => {
            tracing::warn!(task = %id, "cannot wake its engine: {cause}");
            // It would fail again and again. The Inbox tells a person, and the prompts wait for the next start.
            crate::tasks::session::init::note_failed_start(core, &id, &cause).await;
            if let Err(cause) = stop(core, &key).await {
                tracing::warn!(task = %id, "cannot give up on waking its engine: {cause}");
            }
        }
        _ => {}
    }
}
