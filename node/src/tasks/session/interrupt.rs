//! Stops the turn that an engine is in.

use super::target::{PasteTarget, is_starting};
use crate::tasks::prelude::*;

const START_TIMEOUT: Duration = Duration::from_secs(15);
const EFFECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For an engine that needs a second press: the pause before that press, for each attempt. There are several attempts,
/// since the key may only close a menu, or be missed. The pauses vary because two presses that are read together count
/// as one, and two that are a second apart count as two first presses.
const PAUSES_MS: [u64; 5] = [250, 400, 150, 600, 300];
/// The number of attempts for an engine that needs only one press.
const ATTEMPTS: usize = 2;

pub(crate) async fn interrupt(core: &Core, key: &TabKey) -> Result<pb::Interrupted> {
    let _lock = core.locks.tabs.lock(key).await;
    if let Some(asleep) = core.store.tab(key).and_then(|tab| tab.run).filter(|run| run.asleep) {
        return Ok(outcome(key, asleep.protocol, 0));
    }
    let facts = PasteTarget::find(core, key).await?.protocol.facts();
    let Some(keys) = facts.interrupt_keys else {
        let message =
            format!("Rove does not know which key interrupts {}, and a guess could quit it", facts.display_name);
        return Err(Error::new(Code::Unsupported, message).task(&key.task).next(["attach", key.task.as_str()]));
    };
    // A key pressed before the turn has begun would be dropped.
    let has_begun = |tab: &Tab| !is_starting(tab) || tab.state() == Some(State::PermissionNeeded);
    let _ = timeout(START_TIMEOUT, core.store.until(key, has_begun)).await;

    let first = PasteTarget::find(core, key).await?;
    let mut presses = 0;
    let (pid, confirms) = (first.foreground_pid(), first.protocol.facts().confirms_interrupt);
    for pause in PAUSES_MS.into_iter().take(if confirms { PAUSES_MS.len() } else { ATTEMPTS }) {
        // Outside a turn the same key means other things: it opens a menu, or quits a start-up dialog.
        let is_same_turn = |tab: &Tab| {
            is_mid_turn(tab) && tab.run.as_ref().is_some_and(|run| run.prompts_taken == first.run.prompts_taken)
        };
        let tab = core.store.tab(key).filter(is_same_turn);
        if !((tab.is_some() || pid.is_some()) && core.host.press(key, keys, pid).await?) {
            break;
        }
        presses += 1;
        if confirms && tab.is_none_or(|tab| tab.state() == Some(State::Running)) {
            sleep(Duration::from_millis(pause)).await;
            presses += usize::from(core.host.press(key, keys, pid).await?);
        }
        // The lock is held during this wait, so that the next prompt finds the engine at rest.
        if timeout(EFFECT_TIMEOUT, core.store.until(key, |tab| !is_same_turn(tab))).await.is_ok() {
            break;
        }
    }
    Ok(outcome(key, first.protocol, presses * keys.len()))
}

/// `bytes` is how much was written to the engine.
fn outcome(key: &TabKey, engine: Protocol, bytes: usize) -> pb::Interrupted {
    pb::Interrupted {
        task_id: key.task.to_string(),
        tab_id: key.tab.to_string(),
        vendor: engine.facts().id.to_owned(),
        interrupted: bytes > 0,
        bytes: bytes as u32,
        reason: (bytes == 0).then(|| "no turn is running".to_owned()),
    }
}

fn is_mid_turn(tab: &Tab) -> bool {
    tab.activity.as_ref().is_some_and(|now| now.is_mid_turn() && !matches!(now.source, Signal::Screen | Signal::Launch))
}
