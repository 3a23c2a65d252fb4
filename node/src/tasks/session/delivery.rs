//! Pastes a prompt into a running engine: whole, once, and only into a composer (its input box) that is empty.

use rove_engines::{Composer, PromptRoute};
use rove_proto::pb::{PasteOutcome, PasteStep, PromptEcho, Stage};
use rove_runtime::locks::Locks;
use tokio::time::Instant;

use super::held::spawn_hand_over;
use super::target::{PasteTarget, engine_not_running, session_failed};
use super::wrapper::WrappedPrompt;
use super::{queue, room};
use crate::model::HeldPrompt;
use crate::model::supervision::Obstacle;
use crate::tasks::checkpoints;
use crate::tasks::prelude::*;

const READY_TIMEOUT: Duration = Duration::from_secs(20);
const MODE_POLL: Duration = Duration::from_millis(25);
/// How long the engine has to signal after each Enter. The text itself is never written again.
const SUBMIT_TIMEOUTS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// Ctrl-C. On an empty composer it begins to quit.
const CLEAR_COMPOSER: &[u8] = b"\x03";

const LINE_TOO_LONG: &str =
    "the engine reads by lines, and the terminal would cut one of over 4,095 bytes; nothing was written";

/// Engines that share a conversation folder take their first prompts one at a time, to tell whose conversation is
/// whose.
static FIRST_PROMPTS: LazyLock<Locks<PathBuf>> = LazyLock::new(Locks::default);

/// What to do when the engine shows a dialog.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenBlocked {
    Refuse,
    Hold,
}

pub(super) enum PasteAttempt {
    Pasted(Box<pb::SendReply>),
    /// Nothing was written, and a later attempt may do better.
    Blocked(Obstacle),
    /// The text was written, but the obstacle appeared before Enter. The prompt has to be kept and tried again.
    CutShort(Obstacle),
}

/// Pastes the prompt, or stores it until the engine can take it.
pub(crate) async fn deliver(
    core: &'static Core,
    key: &TabKey,
    prompt: Prompt,
    when_blocked: WhenBlocked,
) -> Result<pb::SendReply> {
    let _lock = core.locks.tabs.lock(key).await;
    if room::is_asleep(core, key) {
        return keep_for_waking(core, key, prompt).await;
    }
    // A retry must not wait for the turn or dialog that its first try caused. Only this session knows the paste's id,
    // so a stored copy could be pasted into the next session too.
    if core.host.has_pasted(key, &prompt.id).await
        && let PasteAttempt::Pasted(reply) = try_paste(core, key, &prompt).await?
    {
        return Ok(*reply);
    }
    let is_first = core.store.next_held(key).await?.is_none();
    if is_first {
        await_readiness(core, key, &prompt).await?;
    }
    if prompt.waits_for_rest && queue::must_wait(core, key, is_first).await? {
        return queue::join(core, key, prompt).await;
    }
    let (obstacle, was_written) = if is_first {
        match try_paste(core, key, &prompt).await? {
            PasteAttempt::Pasted(reply) => return Ok(*reply),
            PasteAttempt::Blocked(obstacle) => (obstacle, false),
            PasteAttempt::CutShort(obstacle) => (obstacle, true),
        }
    } else {
        let target = PasteTarget::find_when(core, key, PasteTarget::is_settled).await?;
        (target.obstacle(prompt.needs_raw_mode).unwrap_or(Obstacle::EarlierPrompts), false)
    };
    // A refusal would tell the sender that nothing was written.
    if obstacle == Obstacle::Dialog && when_blocked == WhenBlocked::Refuse && !was_written {
        return Err(awaiting_permission(key));
    }
    let delivery_id = prompt.delivery_id(&key.task).map(|id| id.to_string());
    hold_locked(core, key, prompt).await?;
    Ok(pb::SendReply { engine_ready: obstacle == Obstacle::Draft, delivery_id, ..queued(key, obstacle.reason()) })
}

/// A stored prompt makes the node wake the engine as soon as it has a slot. The caller holds the tab's lock.
async fn keep_for_waking(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<pb::SendReply> {
    let delivery_id = prompt.delivery_id(&key.task).map(|id| id.to_string());
    // A retry must not repeat what its first try pasted before the engine fell asleep.
    if core.host.has_pasted(key, &prompt.id).await {
        return Ok(pb::SendReply { delivered: true, delivery_id, ..undelivered(key) });
    }
    if prompt.waits_for_rest {
        return queue::join(core, key, prompt).await;
    }
    hold_locked(core, key, prompt).await?;
    Ok(pb::SendReply { delivery_id, ..queued(key, "the engine sleeps, and is woken as soon as it has a slot") })
}

/// Stores the prompt until the engine can take it.
pub(crate) async fn hold(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<()> {
    let _lock = core.locks.tabs.lock(key).await;
    hold_locked(core, key, prompt).await
}

/// The caller holds the tab's lock, so that the hand-over loop cannot end between the read and the write.
async fn hold_locked(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<()> {
    let is_first = core.store.next_held(key).await?.is_none();
    core.store.hold(key, HeldPrompt::new(prompt, None)).await?;
    fail_point!("send.held");
    if is_first {
        spawn_hand_over(core, key.clone());
    }
    Ok(())
}

/// Pastes the tab's undelivered answers to gates, now or not at all. `None` if there are none.
pub(crate) async fn deliver_answers(core: &Core, key: &TabKey, prompt: Prompt) -> Result<Option<pb::SendReply>> {
    let _lock = core.locks.tabs.lock(key).await;
    if !WrappedPrompt::of(core, key, &prompt).has_answers() {
        return Ok(None);
    }
    if room::is_asleep(core, key) {
        return Err(Error::new(Code::NotDelivered, "the engine sleeps, and has to be woken"));
    }
    let why = match try_paste(core, key, &prompt).await? {
        PasteAttempt::Pasted(reply) => return Ok(Some(*reply)),
        PasteAttempt::Blocked(Obstacle::Dialog) | PasteAttempt::CutShort(_) => return Err(awaiting_permission(key)),
        PasteAttempt::Blocked(Obstacle::Draft) => "a person is typing in the tab",
        PasteAttempt::Blocked(Obstacle::Checkpoint) => "the last turn's files are still being copied",
        PasteAttempt::Blocked(_) => "the engine is not reading yet",
    };
    Err(Error::new(Code::NotDelivered, why))
}

pub(crate) fn queued(key: &TabKey, reason: &str) -> pb::SendReply {
    pb::SendReply { queued: Some(true), reason: Some(reason.to_owned()), ..undelivered(key) }
}

pub(super) fn undelivered(key: &TabKey) -> pb::SendReply {
    pb::SendReply { ok: true, task_id: key.task.to_string(), session: key.session(), ..Default::default() }
}

async fn await_readiness(core: &Core, key: &TabKey, prompt: &Prompt) -> Result<()> {
    let deadline = Instant::now() + READY_TIMEOUT;
    loop {
        let target = PasteTarget::find(core, key).await?;
        // An init script can take minutes, which no caller should have to sit through.
        let is_coming_up =
            target.info.stage() == Stage::Engine && target.obstacle(prompt.needs_raw_mode) == Some(Obstacle::Starting);
        if !is_coming_up || Instant::now() > deadline {
            return Ok(());
        }
        // A change of terminal mode raises no event.
        let _ = timeout(MODE_POLL, core.store.changes().changed()).await;
    }
}

/// Tries once to paste the prompt. The caller holds the tab's lock.
pub(super) async fn try_paste(core: &Core, key: &TabKey, prompt: &Prompt) -> Result<PasteAttempt> {
    // A move that got the lock first is about to end this engine.
    core.store.task(key.task.as_str())?.refuse_if_moving()?;
    if !checkpoints::await_copies(core, key.task.as_str()).await && !core.host.has_pasted(key, &prompt.id).await {
        return Ok(PasteAttempt::Blocked(Obstacle::Checkpoint));
    }
    let mut target = PasteTarget::find_when(core, key, PasteTarget::is_settled).await?;
    let adapter = target.protocol.adapter();
    let facts = adapter.facts();
    let failed = |message: &str| session_failed(key, message);
    let wrapped = WrappedPrompt::of(core, key, prompt);
    let text = wrapped.text_for(target.protocol, PromptRoute::Paste);
    if text.trim().is_empty() {
        return Err(failed("the prompt has nothing but control characters; nothing was written"));
    }
    if text.chars().count() > facts.max_paste_chars {
        let (name, limit) = (facts.display_name, facts.max_paste_chars);
        return Err(failed(&format!("{name} takes no prompt of more than {limit} characters; nothing was written")));
    }
    let mut _first_prompt_lock = None;
    if adapter.facts().shares_conversation_folder && target.tab.conversation.is_none() {
        _first_prompt_lock = Some(FIRST_PROMPTS.lock(&target.run.engine_home).await);
        target = PasteTarget::find_when(core, key, PasteTarget::is_settled).await?;
    }
    let is_blocked = |target: &PasteTarget| target.obstacle(prompt.needs_raw_mode).is_some();
    if (is_blocked(&target) || target.has_leftover()) && !core.host.has_pasted(key, &prompt.id).await {
        if !is_blocked(&target) {
            target = clear_leftover(core, &target).await?;
        }
        if let Some(obstacle) = target.obstacle(prompt.needs_raw_mode) {
            return Ok(PasteAttempt::Blocked(obstacle));
        }
    }

    let loses_tabs = !facts.keeps_tabs && text.contains('\t');
    let warning = loses_tabs.then(|| format!("{} turns each pasted tab into four spaces", facts.display_name));
    let request = pb::PasteRequest {
        key: key.session(),
        id: prompt.id.clone(),
        text,
        foreground_pid: target.foreground_pid(),
        empty_at_keys: target.empty_at_keys(),
        ..Default::default()
    };
    wrapped.record_delivery(core, &target.run.generation).await?;
    // This is recorded before the paste, so that the engine never has the prompt while it seems to be at rest.
    core.store.update_tab(key, |tab| tab.prompted_at = Some(time::now())).await?;
    let (pasted, obstacle) = paste(core, &target, request).await.map_err(|lost| lost.in_doubt())?;
    fail_point!("send.pasted");
    match pasted.outcome() {
        // The first paste may have carried other answers.
        PasteOutcome::Pasted if pasted.repeated => {}
        PasteOutcome::Pasted => wrapped.mark_answers_delivered(core).await,
        _ => wrapped.withdraw(core).await?,
    }
    if pasted.repeated || pasted.outcome() != PasteOutcome::Pasted {
        let earlier = target.tab.prompted_at;
        let is_left_over = pasted.outcome() == PasteOutcome::Stalled || obstacle == Obstacle::Dialog;
        let undo = move |tab: &mut Tab| {
            tab.prompted_at = earlier;
            if let Some(run) = &mut tab.run {
                run.composer_dirty |= is_left_over;
            }
        };
        // A failure here is ignored, since the sender has to hear the outcome of the paste.
        let _ = core.store.update_tab(key, undo).await;
    }
    match pasted.outcome() {
        PasteOutcome::Pasted => {}
        PasteOutcome::Draft if obstacle == Obstacle::Dialog => return Ok(PasteAttempt::CutShort(obstacle)),
        PasteOutcome::Draft => return Ok(PasteAttempt::Blocked(obstacle)),
        PasteOutcome::NoEngine | PasteOutcome::Unspecified => return Err(engine_not_running(key)),
        PasteOutcome::LineTooLong => return Err(failed(LINE_TOO_LONG)),
        PasteOutcome::Stalled => return Err(failed("the engine stopped reading partway, so nothing was submitted")),
    }
    if !pasted.repeated {
        let detail = json!({"tabId": key.tab, "bytes": pasted.bytes});
        core.store.announce("message.delivered", Some(&key.task), detail);
    }
    // After a crash there is no telling which signals came before the paste.
    let turn_started = if pasted.repeated { None } else { confirm(core, &target).await };
    if turn_started == Some(false) {
        let _ = core.store.update_run(key, |run| run.composer_dirty = true).await;
    }
    let was_failing = target.tab.activity.as_ref().filter(|before| matches!(before.state, State::Error | State::Dead));
    let echo = if turn_started.unwrap_or(pasted.echoed) { PromptEcho::Confirmed } else { PromptEcho::Unconfirmed };
    Ok(PasteAttempt::Pasted(Box::new(pb::SendReply {
        delivery_id: prompt.delivery_id(&key.task).map(|id| id.to_string()),
        engine_ready: true,
        delivered: true,
        turn_started,
        bytes: Some(pasted.bytes),
        prompt_echo: Some(echo.into()),
        target_state: was_failing.map(|before| before.state.into()),
        target_detail: was_failing.and_then(|before| before.detail.as_ref()).map(ToString::to_string),
        warnings: warning.into_iter().collect(),
        ..undelivered(key)
    })))
}

/// Returns the host's reply, and the obstacle to report if its outcome is [`PasteOutcome::Draft`].
async fn paste(core: &Core, target: &PasteTarget, request: pb::PasteRequest) -> Result<(pb::PasteReply, Obstacle)> {
    // If a menu opens while the text is going in, the Enter would answer it.
    if target.composer == Composer::Empty && target.may_open_menu() {
        let written = core.host.paste(pb::PasteRequest { step: PasteStep::Text.into(), ..request.clone() }).await?;
        if written.repeated || written.outcome() != PasteOutcome::Pasted {
            return Ok((written, Obstacle::Draft));
        }
        let now = PasteTarget::find_when(core, &target.tab.key, |now| now.shows_pasted(&request.text)).await;
        if now.is_ok_and(|now| now.is_at_dialog() && !now.shows_pasted(&request.text)) {
            return Ok((pb::PasteReply { outcome: PasteOutcome::Draft.into(), ..written }, Obstacle::Dialog));
        }
        let entered = core.host.paste(pb::PasteRequest { step: PasteStep::Enter.into(), ..request }).await?;
        return Ok((entered, Obstacle::Draft));
    }
    Ok((core.host.paste(request).await?, Obstacle::Draft))
}

/// Tries once to clear an earlier prompt from the composer. Text that stays counts as a draft from then on.
async fn clear_leftover(core: &Core, target: &PasteTarget) -> Result<PasteTarget> {
    let key = &target.tab.key;
    core.store.update_run(key, |run| run.composer_dirty = false).await?;
    core.host.press(key, CLEAR_COMPOSER, target.foreground_pid()).await?;
    PasteTarget::find_when(core, key, |now| now.composer == Composer::Empty).await
}

/// Waits for the engine to signal that it took the prompt, pressing Enter again if the first was swallowed.
async fn confirm(core: &Core, before: &PasteTarget) -> Option<bool> {
    let (key, run) = (&before.tab.key, &before.run);
    let reports = before.tab.activity.as_ref().is_some_and(|now| matches!(now.source, Signal::Report | Signal::Osc));
    if before.foreground_pid().is_some() || !(run.protocol.facts().signals || reports) {
        return None;
    }
    let has_taken = |tab: &Tab| tab.run.as_ref().is_some_and(|now| now.prompts_taken > run.prompts_taken);
    let has_answered = |tab: &Tab| has_taken(tab) || tab.state() == Some(State::Dead);
    for (index, time_limit) in SUBMIT_TIMEOUTS.into_iter().enumerate() {
        if let Ok(tab) = timeout(time_limit, core.store.until(key, has_answered)).await {
            return Some(tab.is_some_and(|tab| has_taken(&tab)));
        }
        // Mid-turn, an engine may keep the prompt until later, and a menu could open under the next Enter.
        let Ok(now) = PasteTarget::find(core, key).await else { break };
        if before.tab.state() == Some(State::Running) && now.composer != Composer::HasText {
            return None;
        }
        // An empty composer has taken the Enter, and the engine is only slow to say so.
        let needs_enter = now.composer != Composer::Empty && index + 1 < SUBMIT_TIMEOUTS.len();
        if now.is_at_dialog() || needs_enter && core.host.press(key, b"\r", None).await != Ok(true) {
            break;
        }
    }
    Some(false)
}

fn awaiting_permission(key: &TabKey) -> Error {
    let task = key.task.as_str();
    let session = key.session();
    let message = format!("{session} shows a dialog, or no composer that Rove knows, so a prompt could answer a menu");
    let hint = format!(
        "Look with `rove attach {task}`, close any menu, and send again. If none is open, the engine's look has \
         changed: type the prompt there, and start it as a custom engine whose `engineProtocol` is `generic`."
    );
    let error = Error::new(Code::AwaitingPermission, message).with(|error| error.tab_ids = vec![key.tab.to_string()]);
    error.task(task).hint(hint).next(["api", "read-output", "--task-id", task, "--source", "terminal"])
}
