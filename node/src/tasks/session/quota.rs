//! Resumes an engine that ran out of quota.

use super::{WhenBlocked, deliver};
use crate::model::supervision::{Blocker, PromptScope, Supervision, verdict};
use crate::tasks::prelude::*;

const GO_ON: &str = "The usage limit has lifted. Continue the task from where you stopped.";

/// The tab that waits for a quota.
pub(crate) fn waiting_tab(core: &Core, task: &Task) -> Option<TabKey> {
    let is_limited = |tab: &Tab| tab.state() == Some(State::RateLimited);
    let armed = task.supervision.quota_resume.as_ref().map(|it| TabKey::new(&task.id, &it.tab));
    armed.or_else(|| core.store.tabs(&task.id).into_iter().find(is_limited).map(|tab| tab.key))
}

pub(crate) enum Resumption {
    Resumed,
    /// The task cannot use a prompt, for this reason.
    Declined(Option<String>),
    NotDelivered,
    Failed(Error),
}

/// Prompts the engine to go on. If the task cannot use a prompt, the timed resume stays set.
pub(crate) async fn resume(core: &'static Core, task: &Task, key: &TabKey, prompt_id: String) -> Resumption {
    // The task is judged as it will be once the quota is reset.
    let verdict = verdict(task, &core.store.tabs(&task.id), &PromptScope::WholeTask, false, i64::MAX);
    if !verdict.run {
        return Resumption::Declined(verdict.reason);
    }
    match deliver(core, key, Prompt::plain(prompt_id, GO_ON.to_owned()), WhenBlocked::Refuse).await {
        Ok(_) => {
            clear_timer(core, task).await;
            Resumption::Resumed
        }
        Err(error) if error.code() == Code::EngineNotRunning => Resumption::NotDelivered,
        Err(error) if error.code() == Code::AwaitingPermission => {
            Resumption::Declined(Some(variant_name(Blocker::AwaitingPermission)))
        }
        Err(error) => Resumption::Failed(error),
    }
}

impl Resumption {
    pub(crate) fn reply(&self, task: &TaskId) -> pb::Resumption {
        let (status, reason, error) = match self {
            Self::Resumed => ("resumed", None, None),
            Self::Declined(reason) => ("declined", reason.clone(), None),
            Self::NotDelivered => ("not-delivered", None, None),
            Self::Failed(error) => ("failed", None, Some(error.message.clone())),
        };
        pb::Resumption { task_id: task.to_string(), status: status.into(), reason, error }
    }
}

/// The timer tries once, when no gate is open. A task that it could not resume then shows as waiting for a person.
pub(super) async fn resume_if_due(core: &'static Core, task: &Task) {
    let Some(due) = task.supervision.quota_resume.as_ref().filter(|it| it.due <= time::now()) else { return };
    if task.supervision.open_gates().next().is_some() {
        return;
    }
    let key = TabKey::new(&task.id, &due.tab);
    let outcome = resume(core, task, &key, format!("quota/{}/{}", task.id, due.at)).await.reply(&task.id);
    tracing::info!(task = %task.id, reason = outcome.reason, error = outcome.error, "quota resume: {}", outcome.status);
    clear_timer(core, task).await;
}

/// Clears the timed resume, unless a later rate limit has replaced it.
async fn clear_timer(core: &Core, task: &Task) {
    let spent = task.supervision.quota_resume.clone();
    let clear_timer =
        move |now: &mut Supervision| drop(now.quota_resume.take_if(|armed| Some(&*armed) == spent.as_ref()));
    if let Err(cause) = core.store.supervise(&task.id, clear_timer).await {
        tracing::warn!(task = %task.id, "cannot clear the quota resume: {cause}");
    }
}
