//! Prompts that wait for a turn to end. One is pasted each time that the engine comes to rest.

use rove_engines::Author;
use rove_proto::ids::QueueId;

use super::delivery::queued;
use super::held::{HandOver, pause_after, try_hand_over};
use super::target::PasteTarget;
use crate::model::supervision::{Busy, Obstacle};
use crate::model::{HeldPrompt, prompt};
use crate::tasks::prelude::*;

/// How long an engine has to stay at rest, since a false end of turn is soon followed by a menu or by more work.
const SETTLING_MS: i64 = 1_500;

/// Whether a prompt has to join the queue. `is_first` says that no other prompt is held for the engine.
pub(super) async fn must_wait(core: &Core, key: &TabKey, is_first: bool) -> Result<bool> {
    let target = PasteTarget::find(core, key).await?;
    // An engine that signals no turns would never be given a queued prompt.
    let Some(state) = target.tab.state() else { return Ok(false) };
    let is_busy = state == State::RateLimited || Busy::for_a_prompt(&target.tab, time::now()).is_some();
    Ok(is_busy || !is_first || target.is_at_dialog() || core.store.next_queued(key).await?.is_some())
}

pub(crate) async fn join(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<pb::SendReply> {
    let id: QueueId = ids::handle('q', &key.task, &prompt.id);
    let (held_key, held) = (key.clone(), HeldPrompt::new(prompt, Some(id.clone())));
    let hold = move |tx: &mut Tx<'_>| tx.hold(&held_key, &held).and_then(|()| tx.task(&held_key.task));
    let position = core.store.write(hold).await?.supervision.queued.len() as u32;
    fail_point!("queue.joined");
    spawn_hand_over(core, key);
    let place = pb::QueuePlace { tab_id: key.tab.to_string(), queue_id: id.to_string(), position };
    Ok(pb::SendReply { place: Some(place), ..queued(key, "the prompt goes in when a turn has ended") })
}

pub(super) fn spawn_hand_over(core: &'static Core, key: &TabKey) {
    if let Some(run) = core.store.tab(key).as_ref().and_then(Tab::open_run) {
        super::once_per_run("queue", key, &run.generation, move |key| hand_over(core, key));
    }
}

/// Runs until the tab has no queued prompt or no engine.
pub(super) async fn hand_over(core: &'static Core, key: TabKey) {
    while pause_after(&key, hand_over_next(core, &key).await).await {}
}

async fn hand_over_next(core: &Core, key: &TabKey) -> Result<HandOver> {
    if core.store.task(key.task.as_str())?.supervision.queued.is_empty() {
        return Ok(HandOver::Done);
    }
    let tab = core.store.until(key, |tab| !tab.has_engine() || unused_rest(tab).is_some()).await;
    let Some(rest) = tab.filter(Tab::has_engine).as_ref().and_then(unused_rest) else {
        return Ok(HandOver::Done);
    };
    let left = (rest + SETTLING_MS - time::now()).clamp(0, SETTLING_MS);
    sleep(Duration::from_millis(left.cast_unsigned())).await;

    let _lock = core.locks.tabs.lock(key).await;
    let Some(held) = core.store.next_queued(key).await? else { return Ok(HandOver::Done) };
    let is_free = |tab: Tab| unused_rest(&tab) == Some(rest) && Busy::for_a_prompt(&tab, time::now()).is_none();
    if !core.store.tab(key).is_some_and(is_free) || core.store.next_held(key).await?.is_some() {
        return Ok(HandOver::Blocked);
    }
    let progress = try_hand_over(core, key, held).await?;
    if matches!(progress, HandOver::Taken) {
        fail_point!("queue.handed");
        core.store.update_run(key, move |run| run.spent_rest = Some(rest)).await?;
    }
    Ok(progress)
}

/// When the engine came to rest, if it has not been given a queued prompt since.
fn unused_rest(tab: &Tab) -> Option<i64> {
    let (run, now) = tab.run.as_ref().zip(tab.activity.as_ref())?;
    let is_at_rest = matches!(now.state, State::Idle | State::TurnComplete) && !run.at_menu;
    (is_at_rest && run.spent_rest != Some(now.at)).then_some(now.at)
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WaitReason {
    EngineNotRunning,
    EngineError,
    AwaitingPermission,
    Draft,
}

/// Why the first queued prompt is waiting, if it is for anything but a turn.
pub(crate) fn wait_reason(tab: &Tab, last_met: Option<Obstacle>) -> Option<WaitReason> {
    if !tab.has_engine() {
        return Some(WaitReason::EngineNotRunning);
    }
    match (tab.state(), Busy::for_a_prompt(tab, time::now()), last_met) {
        (Some(State::Error), ..) => Some(WaitReason::EngineError),
        (_, Some(Busy::Dialog), _) | (_, None, Some(Obstacle::Dialog)) => Some(WaitReason::AwaitingPermission),
        (_, None, Some(Obstacle::Draft)) => Some(WaitReason::Draft),
        _ => None,
    }
}

pub(crate) enum QueueEdit {
    Made(TabKey, Box<HeldPrompt>),
    NotFound,
    Pasting,
}

/// Gives a queued prompt a new text. `None` removes the prompt.
pub(crate) async fn amend(core: &Core, id: &str, text: Option<(Author, String)>) -> Result<QueueEdit> {
    let find = async || {
        for tab in core.store.holder(id).iter().flat_map(|task| core.store.tabs(&task.id)).collect::<Vec<_>>() {
            let is_it = |held: &HeldPrompt| held.queue_id.as_ref().is_some_and(|own| own.as_str() == id);
            match core.store.queued(&tab.key).await?.into_iter().find(is_it) {
                Some(held) if held.tried_in.is_some() => return Ok(QueueEdit::Pasting),
                Some(held) => return Ok(QueueEdit::Made(tab.key, Box::new(held))),
                None => {}
            }
        }
        Ok::<_, Error>(QueueEdit::NotFound)
    };
    let _lock = match find().await? {
        QueueEdit::Made(key, _) => core.locks.tabs.lock(&key).await,
        refused => return Ok(refused),
    };
    let (key, mut held) = match find().await? {
        QueueEdit::Made(key, held) => (key, held),
        refused => return Ok(refused),
    };
    if let Some((author, text)) = text {
        held.prompt.author = author;
        let header = held.prompt.text.len() - prompt::without_header(&held.prompt.text).len();
        held.prompt.text.replace_range(header.., &text);
        core.store.hold(&key, (*held).clone()).await?;
    } else {
        core.store.release(&key, (*held).clone()).await?;
    }
    Ok(QueueEdit::Made(key, held))
}
