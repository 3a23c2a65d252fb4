//! Restarts an engine after a move, with the conversation that it had.

use rove_engines::{Bookmark, Conversation};
use rove_proto::pb::State;

use super::manifest::MovingTask;
use super::{MoveTicket, move_group, transfer_file};
use crate::features::prelude::*;
use crate::model::TabConversation;

/// How long to wait for a restarted engine to report that it is idle.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// Copies the transcript to where this machine's engine looks for it, and clears the tab's source-only state.
pub(super) async fn bring_conversation(
    core: &Core,
    ticket: &MoveTicket,
    from: &NodeId,
    member: &mut MovingTask,
) -> Result<Option<TabConversation>> {
    let Some(tab) = &mut member.tab else { return Ok(None) };
    tab.split = Default::default();
    if let Some(run) = &mut tab.run {
        let homes = &mut member.task.move_history.engine_homes;
        homes.retain(|(machine, ..)| machine != from);
        homes.push((from.clone(), run.protocol, std::mem::take(&mut run.engine_home)));
        // A returning task gets the engine home, and so the account, that it had here. A sandbox has its own home.
        let earlier =
            homes.iter().find(|(machine, protocol, _)| machine == core.store.node_id() && *protocol == run.protocol);
        if let Some((.., home)) = earlier.filter(|_| member.task.workspace.sandbox.is_none()) {
            run.engine_home.clone_from(home);
        }
        (run.phase, run.bookmark) = (RunPhase::Closed, Bookmark::default());
    }
    let Some((conversation, transcript)) = tab.conversation.take().zip(member.transcript.take()) else {
        return Ok(None);
    };
    let Some(records) = conversation.protocol.facts().records else { return Ok(None) };
    let settings = Settings::read(&core.home).await?;
    let mut environment = core.environment(&[]).await;
    if let Ok(engine) = Catalog(&settings).resolve(&member.task.engine.command) {
        environment = engine.command.apply_to(environment);
    }
    let environment = conversation.protocol.reuse_home(environment, tab.history(), Some(&conversation));
    let folder = member.task.working_dir();
    let id = conversation.id.clone();
    let file = blocking(move || Ok((records.transcript_path)(&environment, &folder, &id))).await?;
    // The transcript of an earlier stay here is saved, since somebody may have continued it.
    if tokio::fs::try_exists(&file).await.unwrap_or(false) {
        let name = format!("{}-{}.jsonl", conversation.id, ids::fresh::<String>());
        transfer_file::copy(&file, &core.home.state("salvage").join(name)).await?;
    }
    transfer_file::copy(&transfer_file::file(core, ticket, transcript.file_number), &file).await?;
    let protocol = conversation.protocol;
    tab.conversation = Some(Conversation { transcript: Some(file.clone()), ..conversation });
    Ok(Some(TabConversation { tab: tab.key.clone(), protocol, transcript: file, tally: transcript.tally }))
}

/// Starts the engine with this machine's login environment, unless it is running. Returns whether it resumed.
pub(super) async fn restart(core: &'static Core, ticket: &MoveTicket, id: &TaskId) -> Result<bool> {
    let (task, _lock) = tasks::lock(core, id.as_str()).await?;
    let key = task.first_tab();
    let generation = format!("{}/{id}", ticket.id);
    let before = core.store.tab(&key);
    if let Some(tab) = before.as_ref().filter(|tab| move_group::has_live_engine(tab))
        && core.host.session(&key).await?.is_some()
    {
        return Ok(tab.run.as_ref().is_some_and(|run| run.resumed));
    }
    let started = session::launch(core, &task, &pb::Caller::default(), &generation, None).await?;

    // A finished or failed turn still needs attention, so its state is restored on the new engine's tab.
    if let Some(outcome) = before.and_then(|tab| tab.activity)
        && matches!(outcome.state, State::TurnComplete | State::RateLimited | State::Error)
    {
        let _ = timeout(IDLE_TIMEOUT, core.store.until(&key, |tab| tab.activity.is_some())).await;
        let quota_resume = task.supervision.quota_resume.clone();
        let restore = move |tx: &mut Tx<'_>| {
            let is_unused = |tab: &Tab| {
                tab.state() == Some(State::Idle) && tab.run.as_ref().is_some_and(|run| run.prompts_taken == 0)
            };
            let Some(tab) = tx.tab(&key).filter(is_unused) else { return Ok(()) };
            tx.supervise(&key.task, |supervision| supervision.quota_resume = quota_resume)?;
            tx.append(&crate::model::Event::StateChanged { tab: key, state: outcome.state, at: outcome.at })?;
            tx.put_tab(Tab { activity: Some(outcome), ..tab })
        };
        core.store.write(restore).await?;
    }
    Ok(started.reply.resumed())
}
