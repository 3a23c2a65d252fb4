//! Hands stored prompts to their engine, in order, as soon as it can take them.

use rove_engines::Composer;

use super::delivery::{PasteAttempt, try_paste};
use super::target::PasteTarget;
use super::wrapper::WrappedPrompt;
use crate::model::HeldPrompt;
use crate::model::supervision::{Obstacle, SetAside};
use crate::tasks::prelude::*;

/// The end of a draft and a change of terminal mode raise no event, so a waiting prompt is retried.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Runs until the tab has no held prompt or no engine. Remaining prompts wait for the engine's next start.
pub(super) async fn hand_over(core: &'static Core, key: TabKey) {
    while pause_after(&key, hand_over_next(core, &key).await).await {}
}

pub(crate) fn spawn_hand_over(core: &'static Core, key: TabKey) {
    rove_runtime::background::spawn("held prompts", move || hand_over(core, key.clone()));
}

/// Pauses if the last try calls for that. Returns whether to try again.
pub(super) async fn pause_after(key: &TabKey, outcome: Result<HandOver>) -> bool {
    match outcome {
        Ok(HandOver::Taken | HandOver::Released) => {}
        Ok(HandOver::Blocked) => sleep(RETRY_PAUSE).await,
        Ok(HandOver::Done) => return false,
        Err(error) if matches!(error.code(), Code::EngineNotRunning | Code::TaskNotFound) => return false,
        Err(error) => {
            tracing::warn!(session = key.session(), "cannot hand over a held prompt yet: {error}");
            sleep(RETRY_PAUSE * 25).await;
        }
    }
    true
}

pub(super) enum HandOver {
    Taken,
    /// The prompt is no longer stored, but was not seen to begin a turn.
    Released,
    Blocked,
    Done,
}

pub(super) async fn hand_over_next(core: &Core, key: &TabKey) -> Result<HandOver> {
    let _lock = core.locks.tabs.lock(key).await;
    match core.store.next_held(key).await? {
        Some(held) => try_hand_over(core, key, held).await,
        None => Ok(HandOver::Done),
    }
}

/// Tries once to paste a stored prompt. The caller holds the tab's lock.
pub(super) async fn try_hand_over(core: &Core, key: &TabKey, held: HeldPrompt) -> Result<HandOver> {
    if super::room::is_asleep(core, key) {
        return Ok(HandOver::Done);
    }
    let target = PasteTarget::find(core, key).await;
    // An empty prompt only carries answers to gates. Without an engine, they are left for the next prompt to carry.
    let has_no_engine = target.as_ref().is_err_and(|gone| gone.code() == Code::EngineNotRunning);
    if held.prompt.text.is_empty() && (has_no_engine || !WrappedPrompt::of(core, key, &held.prompt).has_answers()) {
        return release(core, key, held, HandOver::Released).await;
    }
    let target = target?;
    if held.tried_in.as_ref().is_some_and(|run| *run != target.run.generation) {
        return give_up(core, key, held, "it may have reached an engine that has since ended").await;
    }
    if let Some(obstacle) = target.obstacle(held.prompt.needs_raw_mode) {
        return note_obstacle(core, key, &held, obstacle).await;
    }
    core.store.hold(key, HeldPrompt { tried_in: Some(target.run.generation), ..held.clone() }).await?;
    fail_point!("queue.marked");
    match try_paste(core, key, &held.prompt).await {
        Ok(PasteAttempt::Pasted(reply)) if reply.turn_started == Some(false) => {
            match PasteTarget::find(core, key).await {
                Ok(now) if now.composer == Composer::HasText => {
                    give_up(core, key, held, "the engine did not take it").await
                }
                _ => release(core, key, held, HandOver::Released).await,
            }
        }
        Ok(PasteAttempt::Pasted(reply)) => {
            let progress = if reply.turn_started.is_some() { HandOver::Taken } else { HandOver::Released };
            release(core, key, held, progress).await
        }
        // Nothing was submitted, so the prompt is stored again as it was.
        Ok(PasteAttempt::Blocked(_) | PasteAttempt::CutShort(_)) => {
            core.store.hold(key, held).await.map(|()| HandOver::Blocked)
        }
        Err(error) if error.code() == Code::SessionFailed => give_up(core, key, held, &error.message).await,
        Err(error) if error.code() == Code::EngineNotRunning => core.store.hold(key, held).await.and(Err(error)),
        Err(error) => Err(error),
    }
}

async fn note_obstacle(core: &Core, key: &TabKey, held: &HeldPrompt, obstacle: Obstacle) -> Result<HandOver> {
    let (id, tab) = (held.prompt.id.clone(), key.tab.clone());
    if core.store.task(key.task.as_str())?.supervision.unsent.obstacle_of(&id) != Some(obstacle) {
        core.store.supervise(&key.task, move |it| it.unsent.hold(&id, &tab, Some(obstacle), time::now())).await?;
    }
    Ok(HandOver::Blocked)
}

async fn release(core: &Core, key: &TabKey, held: HeldPrompt, outcome: HandOver) -> Result<HandOver> {
    core.store.release(key, held).await.map(|()| outcome)
}

/// Saves the prompt to a file, so that it blocks no others. Its sender has had a reply, so the Inbox reports this.
async fn give_up(core: &Core, key: &TabKey, held: HeldPrompt, why: &str) -> Result<HandOver> {
    // Answers to gates stay in the task's record, and need no file.
    if held.prompt.text.is_empty() {
        return release(core, key, held, HandOver::Released).await;
    }
    let row = SetAside {
        id: ids::handle('d', &key.task, &format!("set-aside/{}", held.prompt.id)),
        tab: key.tab.clone(),
        at: time::now(),
        why: why.to_owned(),
        file: save_text(core, key, &held, why).await?,
    };
    let key = key.clone();
    let set_aside = move |tx: &mut Tx<'_>| {
        tx.release(&key, &held)?;
        tx.supervise(&key.task, |supervision| supervision.unsent.set_aside(row))
    };
    core.store.write(set_aside).await.map(|()| HandOver::Released)
}

async fn save_text(core: &Core, key: &TabKey, held: &HeldPrompt, why: &str) -> Result<PathBuf> {
    let file = core.home.state("undelivered").join(format!("{}-{}.txt", key.task, ids::fresh::<String>()));
    let saved = async {
        tokio::fs::create_dir_all(core.home.state("undelivered")).await?;
        tokio::fs::write(&file, &held.prompt.text).await
    };
    saved.await.describe(format_args!("write {}", file.display()))?;
    tracing::warn!(session = key.session(), "a held prompt was moved to {}: {why}", file.display());
    Ok(file)
}

/// Saves the stored prompts of a task that is being deleted to files, and returns the files.
pub(crate) async fn set_all_aside(core: &Core, task: &TaskId) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    // A message may be held for a first tab that has been closed.
    let first = TabKey::new(task, &TabId::first());
    for key in core.store.tabs(task).into_iter().map(|tab| tab.key).chain([first]) {
        let _lock = core.locks.tabs.lock(&key).await;
        files.extend(set_tab_aside(core, &key, "its task was deleted").await?);
    }
    Ok(files)
}

/// The caller holds the tab's lock.
pub(super) async fn set_tab_aside(core: &Core, key: &TabKey, why: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for held in core.store.all_held(key).await? {
        if !held.prompt.text.is_empty() {
            files.push(save_text(core, key, &held, why).await?);
        }
        core.store.release(key, held).await?;
    }
    Ok(files)
}
