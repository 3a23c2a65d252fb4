//! Prompts that wait for a turn to end. One goes in each time that the engine comes to rest.

use std::time::Duration;

use rove_engines::{Author, RunPhase};
use rove_proto::ids::{self, QueueId};
use rove_proto::pb::{self, State};
use rove_proto::{Result, time};
use rove_runtime::fail_point;

use super::delivery::queued;
use super::held::{Progress, goes_on, hand, release};
use super::target::Target;
use crate::model::supervision::{Busy, Obstacle};
use crate::model::{HeldPrompt, Prompt, Tab, TabKey};
use crate::store::Tx;
use crate::tasks::Core;

/// A stray end of turn is followed within this time by a menu, or by more work.
const SETTLING_MS: i64 = 1_500;

/// `is_first`: no other prompt is held for the engine to read.
pub(super) async fn must_wait(core: &Core, key: &TabKey, is_first: bool) -> Result<bool> {
    let target = Target::find(core, key).await?;
    Ok(match target.tab.state() {
        // An engine that tells of no turns would never be handed it.
        None => false,
        Some(State::RateLimited) => true,
        Some(_) if Busy::for_a_prompt(&target.tab, time::now()).is_some() => true,
        Some(_) => !is_first || target.is_at_dialog() || core.store.next_queued(key).await?.is_some(),
    })
}

pub(crate) async fn join(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<pb::SendReply> {
    let id: QueueId = ids::handle('q', &key.task, &prompt.id);
    let (held_key, held) = (key.clone(), HeldPrompt::new(prompt, Some(id.clone())));
    let hold = move |tx: &mut Tx<'_>| tx.hold(&held_key, &held).and_then(|()| tx.task(&held_key.task));
    let position = core.store.write(hold).await?.supervision.queued.len() as u32;
    fail_point!("queue.joined");
    if position == 1 {
        let tab = key.clone();
        rove_runtime::background::spawn("queue", move || hand_over(core, tab.clone()));
    }
    let place = pb::QueuePlace { tab_id: key.tab.to_string(), queue_id: id.to_string(), position };
    Ok(pb::SendReply { place: Some(place), ..queued(key, "the prompt goes in when a turn has ended") })
}

/// Runs until the tab has no queued prompt or no engine.
pub(super) async fn hand_over(core: &'static Core, key: TabKey) {
    while goes_on(&key, hand_over_next(core, &key).await).await {}
}

async fn hand_over_next(core: &Core, key: &TabKey) -> Result<Progress> {
    if core.store.task(key.task.as_str())?.supervision.queued.is_empty() {
        return Ok(Progress::Done);
    }
    let tab = core.store.until(key, |tab| has_exited(tab) || fresh_rest(tab).is_some()).await;
    let Some(rest) = tab.as_ref().filter(|tab| !has_exited(tab)).and_then(fresh_rest) else {
        return Ok(Progress::Done);
    };
    let left = (rest + SETTLING_MS - time::now()).clamp(0, SETTLING_MS);
    tokio::time::sleep(Duration::from_millis(left.cast_unsigned())).await;

    let _turn = core.locks.tabs.lock(key).await;
    let Some(held) = core.store.next_queued(key).await? else { return Ok(Progress::Done) };
    let is_free = |tab: Tab| fresh_rest(&tab) == Some(rest) && Busy::for_a_prompt(&tab, time::now()).is_none();
    if !core.store.tab(key).is_some_and(is_free) || core.store.next_held(key).await?.is_some() {
        return Ok(Progress::Blocked);
    }
    let progress = hand(core, key, held).await?;
    if matches!(progress, Progress::Handed) {
        fail_point!("queue.handed");
        spend(core, key, rest).await?;
    }
    Ok(progress)
}

async fn spend(core: &Core, key: &TabKey, rest: i64) -> Result<()> {
    let key = key.clone();
    let spend = move |tx: &mut Tx<'_>| {
        let Some(mut tab) = tx.tab(&key) else { return Ok(()) };
        tab.run.iter_mut().for_each(|run| run.spent_rest = Some(rest));
        tx.put_tab(tab)
    };
    core.store.write(spend).await
}

fn has_exited(tab: &Tab) -> bool {
    tab.run.as_ref().is_none_or(|run| run.phase >= RunPhase::Exited)
}

/// When the engine came to rest, if it has not been given a queued prompt since.
fn fresh_rest(tab: &Tab) -> Option<i64> {
    let (run, now) = tab.run.as_ref().zip(tab.activity.as_ref())?;
    let is_at_rest = matches!(now.state, State::Idle | State::TurnComplete) && !run.at_menu;
    (is_at_rest && run.spent_rest != Some(now.at)).then_some(now.at)
}

/// What keeps the first in line waiting, other than a turn.
pub(crate) fn hindrance(tab: &Tab, last_met: Option<Obstacle>) -> Option<&'static str> {
    match tab.state() {
        _ if has_exited(tab) => Some("engine-not-running"),
        Some(State::Error) => Some("engine-error"),
        _ => match (Busy::for_a_prompt(tab, time::now()), last_met) {
            (Some(Busy::Dialog), _) | (None, Some(Obstacle::Dialog)) => Some("awaiting-permission"),
            (None, Some(Obstacle::Draft)) => Some("draft"),
            _ => None,
        },
    }
}

pub(crate) enum Amendment {
    Made(TabKey, Box<HeldPrompt>),
    NotFound,
    Pasting,
}

/// Gives a queued prompt a new text, or with `None` takes it out.
pub(crate) async fn amend(core: &Core, id: &str, text: Option<(Author, String)>) -> Result<Amendment> {
    let find = async || {
        for tab in core.store.holder(id).iter().flat_map(|task| core.store.tabs(&task.id)).collect::<Vec<_>>() {
            let is_it = |held: &HeldPrompt| held.queue_id.as_ref().is_some_and(|own| own.as_str() == id);
            match core.store.queued(&tab.key).await?.into_iter().find(is_it) {
                Some(held) if held.tried_in.is_some() => return Ok(Amendment::Pasting),
                Some(held) => return Ok(Amendment::Made(tab.key, Box::new(held))),
                None => {}
            }
        }
        Ok::<_, rove_proto::Error>(Amendment::NotFound)
    };
    let _turn = match find().await? {
        Amendment::Made(key, _) => core.locks.tabs.lock(&key).await,
        refused => return Ok(refused),
    };
    let (key, mut held) = match find().await? {
        Amendment::Made(key, held) => (key, held),
        refused => return Ok(refused),
    };
    match text {
        None => release(core, &key, (*held).clone()).await?,
        Some((author, text)) => {
            held.prompt.author = author;
            let header = held.prompt.text.len() - crate::model::prompt::without_header(&held.prompt.text).len();
            held.prompt.text.replace_range(header.., &text);
            let (key, held) = (key.clone(), held.clone());
            core.store.write(move |tx| tx.hold(&key, &held)).await?;
        }
    }
    Ok(Amendment::Made(key, held))
}
