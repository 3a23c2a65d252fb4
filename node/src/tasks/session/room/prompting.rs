//! Gets one of Rove's own prompts to a queued task, whatever has become of its engine.

use rove_proto::pb::Stage;

use super::slot::reserve_queued;
use crate::model::HeldPrompt;
use crate::model::supervision::MessageReceipt;
use crate::tasks::host::running_engine;
use crate::tasks::prelude::*;
use crate::tasks::session::{await_start, held, launch, queue, rest};
use crate::tasks::{self, workspace};

/// Gets `prompt` to the engine in the task's first tab, once for each prompt id, also across a crash. An engine that is
/// not live is started as queued work, with `if_new_conversation` if it cannot resume. Both prompts have the same id.
pub(crate) async fn prompt_or_wake(
    core: &'static Core,
    task: &TaskId,
    prompt: Prompt,
    if_new_conversation: Prompt,
) -> Result<()> {
    let (task, lock) = tasks::lock(core, task.as_str()).await?;
    let key = task.first_tab();
    let session = core.host.session(&key).await?;
    let tab = core.store.tab(&key);
    let run = tab.as_ref().and_then(Tab::open_run);
    let is_live = (run.zip(session.as_ref()))
        .is_some_and(|(run, info)| info.stage() == Stage::Init || running_engine(run, info).is_some());

    let is_stored = match task.supervision.received(&prompt.id) {
        Some(MessageReceipt::Taken) if is_live || !core.store.is_held(prompt.id.clone()).await? => return Ok(()),
        // The engine ended before the stored prompt could go in.
        Some(MessageReceipt::Taken) => true,
        // This prompt started the session, and then the node died.
        Some(MessageReceipt::TriedIn(started)) if session.as_ref().is_some_and(|it| it.generation == *started) => {
            if is_live {
                let given = if run.is_some_and(|run| run.resumed) { &prompt } else { &if_new_conversation };
                await_start(core, &key, Some(given)).await?;
            }
            return note(core, &task.id, &prompt.id, Some(MessageReceipt::Taken)).await;
        }
        _ => false,
    };
    if is_live {
        drop(lock);
        return give_to_live(core, &key, prompt).await;
    }
    if session.is_some_and(|info| info.stage() == Stage::Shell && info.foreground.is_some()) {
        let message = format!("a person runs a program in {}, which starting the engine would end", key.tab);
        return Err(Error::new(Code::TaskBusy, message).task(&task.id));
    }

    let _slot = reserve_queued(core, &task.id, &task.engine).await?;
    let task = workspace::ensure(core, &core.git(&[]).await, task).await?;
    // Each try has its own generation, since the PTY host would answer a repeated one with the session that failed.
    let (id, generation) = (prompt.id.clone(), format!("prompt-{}", ids::fresh::<String>()));
    let caller = pb::Caller::default();
    if is_stored {
        return launch(core, &task, &caller, &generation, None).await.map(drop);
    }
    let resumes = match &tab {
        Some(tab) => rest::can_resume(tab).await,
        None => false,
    };
    note(core, &task.id, &id, Some(MessageReceipt::TriedIn(generation.clone()))).await?;
    match launch(core, &task, &caller, &generation, Some(if resumes { &prompt } else { &if_new_conversation })).await {
        Ok(_) => note(core, &task.id, &id, Some(MessageReceipt::Taken)).await,
        Err(error) if error.is_in_doubt() || error.code() == Code::EngineProbeFailed => Err(error),
        Err(error) => note(core, &task.id, &id, None).await.and(Err(error)),
    }
}

/// The prompt is stored in the transaction that records it as taken, and so is neither lost nor repeated.
async fn give_to_live(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<()> {
    let lock = core.locks.tabs.lock(key).await;
    let is_first = core.store.next_held(key).await?.is_none();
    let joins_queue = prompt.waits_for_rest && queue::must_wait(core, key, is_first).await?;
    let queue_id = joins_queue.then(|| ids::handle('q', &key.task, &prompt.id));
    let (tab, stored) = (key.clone(), HeldPrompt::new(prompt, queue_id));
    let store = move |tx: &mut Tx<'_>| {
        if tx.task(&tab.task)?.supervision.received(&stored.prompt.id) == Some(&MessageReceipt::Taken) {
            return Ok(());
        }
        tx.hold(&tab, &stored)?;
        tx.supervise(&tab.task, |supervision| supervision.receive(stored.prompt.id, Some(MessageReceipt::Taken)))
    };
    core.store.write(store).await?;
    drop(lock);
    if joins_queue {
        queue::spawn_hand_over(core, key);
    } else {
        // As a rule the turn has begun when this returns. If not, the loop tries again.
        let _ = held::hand_over_next(core, key).await;
        held::spawn_hand_over(core, key.clone());
    }
    Ok(())
}

async fn note(core: &Core, task: &TaskId, prompt: &str, receipt: Option<MessageReceipt>) -> Result<()> {
    let prompt = prompt.to_owned();
    core.store.supervise(task, move |supervision| supervision.receive(prompt, receipt)).await
}
