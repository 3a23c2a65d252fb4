//! Confirms that a newly started engine has taken its prompt.

use crate::api::verbs::prelude::*;
use crate::tasks::session::Started;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Records a task's first prompt, and waits to hear whether the engine has taken this one.
pub(super) async fn confirm(core: &Core, task: &Task, text: String, started: Started) -> Result<pb::SendReply> {
    let mut reply = pb::SendReply { warnings: started.warnings, ..started.reply };
    if task.prompt.is_none() {
        core.store.update_task(&task.id, |task| task.prompt = Some(text)).await?;
    }
    let key = task.first_tab();
    let signals = core.store.tab(&key).and_then(|tab| tab.run).is_some_and(|run| run.protocol.facts().signals);
    if signals && reply.engine_ready && reply.delivered && reply.turn_started.is_none() {
        let has_taken = |tab: &Tab| tab.run.as_ref().is_some_and(|run| run.prompts_taken > 0);
        let has_answered = |tab: &Tab| has_taken(tab) || tab.state() != Some(pb::State::Running);
        let answered = timeout(TIMEOUT, core.store.until(&key, has_answered)).await;
        reply.turn_started = Some(answered.ok().flatten().is_some_and(|tab| has_taken(&tab)));
    }
    Ok(reply)
}
