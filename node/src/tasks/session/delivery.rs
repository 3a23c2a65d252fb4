//! Gets one prompt into a running engine: whole, once, and only into a composer that is open and empty.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use rove_engines::{Composer, Route};
use rove_proto::pb::{self, PasteOutcome, PasteStep, PromptEcho, Signal, Stage, State};
use rove_proto::{Code, Error, Result, time};
use rove_runtime::fail_point;
use rove_runtime::locks::Locks;
use tokio::time::{Instant, timeout};

use super::held::hand_over;
use super::queue;
use super::target::{Target, engine_not_running};
use super::wrapper::WrappedPrompt;
use crate::model::supervision::Obstacle;
use crate::model::{HeldPrompt, Prompt, Tab, TabKey};
use crate::store::Tx;
use crate::tasks::{Core, checkpoints};

const READY_TIMEOUT: Duration = Duration::from_secs(20);
const MODE_POLL: Duration = Duration::from_millis(25);
/// How long the engine has to signal after each Enter. The text itself is never written again.
const SUBMIT_TIMEOUT: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// Ctrl-C. On an empty composer it begins to quit.
const CLEAR_COMPOSER: &[u8] = b"\x03";

/// By the folder of their conversations. Engines that begin one at a time can tell which new conversation is whose.
static FIRST_PROMPTS: LazyLock<Locks<PathBuf>> = LazyLock::new(Locks::default);

/// What to do when the engine shows a dialog.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenBlocked {
    Refuse,
    Hold,
}

pub(super) enum Attempt {
    Pasted(Box<pb::SendReply>),
    /// Nothing was written, and a later attempt may do better.
    Blocked(Obstacle),
    /// The text went in, and this came before its Enter. The prompt has to be kept, and tried again.
    CutShort(Obstacle),
}

/// Pastes the prompt, or stores it until the engine can take it.
pub(crate) async fn deliver(
    core: &'static Core,
    key: &TabKey,
    prompt: Prompt,
    when_blocked: WhenBlocked,
) -> Result<pb::SendReply> {
    let _turn = core.locks.tabs.lock(key).await;
    // A retry must not wait for the turn or the dialog that its own first try has caused. Only this session knows the
    // paste's id, so a stored copy could go into the next one too.
    if core.host.has_pasted(key, &prompt.id).await
        && let Attempt::Pasted(reply) = attempt(core, key, &prompt).await?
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
    let mut may_refuse = when_blocked == WhenBlocked::Refuse;
    let obstacle = if is_first {
        match attempt(core, key, &prompt).await? {
            Attempt::Pasted(reply) => return Ok(*reply),
            Attempt::Blocked(obstacle) => obstacle,
            // A refusal says that nothing was written.
            Attempt::CutShort(obstacle) => {
                may_refuse = false;
                obstacle
            }
        }
    } else {
        let target = Target::find_when(core, key, Target::is_settled).await?;
        target.obstacle(prompt.needs_raw_mode).unwrap_or(Obstacle::EarlierPrompts)
    };
    if obstacle == Obstacle::Dialog && may_refuse {
        return Err(awaiting_permission(key));
    }
    let delivery_id = prompt.delivery_id(&key.task).map(|id| id.to_string());
    join_line(core, key, prompt).await?;
    Ok(pb::SendReply { engine_ready: obstacle == Obstacle::Draft, delivery_id, ..queued(key, obstacle.reason()) })
}

/// Stores the prompt until the engine can take it.
pub(crate) async fn hold(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<()> {
    let _turn = core.locks.tabs.lock(key).await;
    join_line(core, key, prompt).await
}

/// With the tab's lock held, so that the hand-over cannot end between the look and the write.
async fn join_line(core: &'static Core, key: &TabKey, prompt: Prompt) -> Result<()> {
    let is_first = core.store.next_held(key).await?.is_none();
    let (held_key, held) = (key.clone(), HeldPrompt::new(prompt, None));
    core.store.write(move |tx| tx.hold(&held_key, &held)).await?;
    fail_point!("send.held");
    if is_first {
        let tab = key.clone();
        rove_runtime::background::spawn("held prompts", move || hand_over(core, tab.clone()));
    }
    Ok(())
}

/// Pastes the answers to gates that the tab is owed, now or not at all. `None` if it is owed none.
pub(crate) async fn deliver_answers(core: &Core, key: &TabKey, prompt: Prompt) -> Result<Option<pb::SendReply>> {
    let _turn = core.locks.tabs.lock(key).await;
    if !WrappedPrompt::of(core, key, &prompt).has_answers() {
        return Ok(None);
    }
    match attempt(core, key, &prompt).await? {
        Attempt::Pasted(reply) => Ok(Some(*reply)),
        Attempt::Blocked(Obstacle::Dialog) | Attempt::CutShort(_) => Err(awaiting_permission(key)),
        Attempt::Blocked(Obstacle::Draft) => Err(Error::new(Code::NotDelivered, "a person is typing in the tab")),
        Attempt::Blocked(Obstacle::Checkpoint) => {
            Err(Error::new(Code::NotDelivered, "the last turn's files are still being copied"))
        }
        Attempt::Blocked(_) => Err(Error::new(Code::NotDelivered, "the engine is not reading yet")),
    }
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
        let target = Target::find(core, key).await?;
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

/// One try, with the tab's lock held.
pub(super) async fn attempt(core: &Core, key: &TabKey, prompt: &Prompt) -> Result<Attempt> {
    // A move that got the lock first is about to end this engine.
    core.store.task(key.task.as_str())?.refuse_if_moving()?;
    if !checkpoints::await_copies(core, key.task.as_str()).await && !core.host.has_pasted(key, &prompt.id).await {
        return Ok(Attempt::Blocked(Obstacle::Checkpoint));
    }
    let mut target = Target::find_when(core, key, Target::is_settled).await?;
    let adapter = target.protocol.adapter();
    let failed = |message: String| {
        Error::new(Code::SessionFailed, message).task(&key.task).with(|error| error.session = Some(key.session()))
    };
    let covered = WrappedPrompt::of(core, key, prompt);
    let text = covered.text_for(target.protocol, Route::Paste);
    if text.trim().is_empty() {
        return Err(failed("the prompt has nothing but control characters; nothing was written".into()));
    }
    if text.chars().count() > adapter.facts().max_paste_chars {
        let (name, limit) = (adapter.facts().display_name, adapter.facts().max_paste_chars);
        return Err(failed(format!("{name} takes no prompt of more than {limit} characters; nothing was written")));
    }
    let mut _alone = None;
    if adapter.facts().shares_conversation_folder && target.tab.conversation.is_none() {
        _alone = Some(FIRST_PROMPTS.lock(&target.run.engine_home).await);
        target = Target::find_when(core, key, Target::is_settled).await?;
    }
    let is_blocked = |target: &Target| target.obstacle(prompt.needs_raw_mode).is_some();
    if (is_blocked(&target) || target.has_leftover()) && !core.host.has_pasted(key, &prompt.id).await {
        if !is_blocked(&target) {
            target = clear_leftover(core, &target).await?;
        }
        if let Some(obstacle) = target.obstacle(prompt.needs_raw_mode) {
            return Ok(Attempt::Blocked(obstacle));
        }
    }

    let loses_tabs = !adapter.facts().keeps_tabs && text.contains('\t');
    let warning =
        loses_tabs.then(|| format!("{} turns each pasted tab into four spaces", adapter.facts().display_name));
    let request = pb::PasteRequest {
        key: key.session(),
        id: prompt.id.clone(),
        text,
        foreground_pid: target.foreground_pid(),
        empty_at_keys: target.empty_at_keys(),
        ..Default::default()
    };
    covered.arm(core, &target.run.generation).await?;
    // Before the paste, so that there is no moment at which the engine has the prompt and seems to be at rest.
    update_tab(core, key, |tab| tab.prompted_at = Some(time::now())).await?;
    let (pasted, obstacle) = paste(core, &target, request).await.map_err(|lost| lost.in_doubt())?;
    fail_point!("send.pasted");
    match pasted.outcome() {
        // What went in the first time may have carried other answers.
        PasteOutcome::Pasted if pasted.repeated => {}
        PasteOutcome::Pasted => covered.went_in(core).await,
        _ => covered.withdraw(core).await?,
    }
    if pasted.repeated || pasted.outcome() != PasteOutcome::Pasted {
        let earlier = target.tab.prompted_at;
        let is_left_over = pasted.outcome() == PasteOutcome::Stalled || obstacle == Obstacle::Dialog;
        let undo = move |tab: &mut Tab| {
            tab.prompted_at = earlier;
            tab.run.iter_mut().for_each(|run| run.composer_dirty |= is_left_over);
        };
        // The outcome of the paste is what the sender has to hear.
        let _ = update_tab(core, key, undo).await;
    }
    match pasted.outcome() {
        PasteOutcome::Pasted => {}
        PasteOutcome::Draft if obstacle == Obstacle::Dialog => return Ok(Attempt::CutShort(obstacle)),
        PasteOutcome::Draft => return Ok(Attempt::Blocked(obstacle)),
        PasteOutcome::NoEngine | PasteOutcome::Unspecified => return Err(engine_not_running(key)),
        PasteOutcome::LineTooLong => {
            let message =
                "the engine reads by lines, and the terminal would cut one of over 4,095 bytes; nothing was written";
            return Err(failed(message.into()));
        }
        PasteOutcome::Stalled => {
            return Err(failed("the engine stopped reading partway, so nothing was submitted".into()));
        }
    }

    if !pasted.repeated {
        let detail = serde_json::json!({"tabId": key.tab, "bytes": pasted.bytes});
        core.store.announce("message.delivered", Some(&key.task), detail);
    }
    // After a crash there is no telling which signals came before the paste.
    let turn_started = if pasted.repeated { None } else { confirm(core, &target).await };
    if turn_started == Some(false) {
        let _ = update_tab(core, key, |tab| tab.run.iter_mut().for_each(|run| run.composer_dirty = true)).await;
    }
    let was_failing = target.tab.activity.as_ref().filter(|before| matches!(before.state, State::Error | State::Dead));
    let echo =
        if pasted.echoed || turn_started == Some(true) { PromptEcho::Confirmed } else { PromptEcho::Unconfirmed };
    Ok(Attempt::Pasted(Box::new(pb::SendReply {
        delivery_id: prompt.delivery_id(&key.task).map(|id| id.to_string()),
        engine_ready: true,
        delivered: true,
        turn_started,
        bytes: Some(pasted.bytes),
        prompt_echo: Some(if turn_started == Some(false) { PromptEcho::Unconfirmed } else { echo }.into()),
        target_state: was_failing.map(|before| before.state.into()),
        target_detail: was_failing.and_then(|before| before.detail.as_ref()).map(ToString::to_string),
        warnings: warning.into_iter().collect(),
        ..undelivered(key)
    })))
}

/// Returns what came of it, and what stood in the way if that is [`PasteOutcome::Draft`].
async fn paste(core: &Core, target: &Target, request: pb::PasteRequest) -> Result<(pb::PasteReply, Obstacle)> {
    // If a menu opens while the text is going in, the Enter would answer it.
    if target.composer == Composer::Empty && target.may_open_menu() {
        let written = core.host.paste(pb::PasteRequest { step: PasteStep::Text.into(), ..request.clone() }).await?;
        if written.repeated || written.outcome() != PasteOutcome::Pasted {
            return Ok((written, Obstacle::Draft));
        }
        let now = Target::find_when(core, &target.tab.key, |now| now.holds(&request.text)).await;
        if now.is_ok_and(|now| now.is_at_dialog() && !now.holds(&request.text)) {
            return Ok((pb::PasteReply { outcome: PasteOutcome::Draft.into(), ..written }, Obstacle::Dialog));
        }
        let entered = core.host.paste(pb::PasteRequest { step: PasteStep::Enter.into(), ..request }).await?;
        return Ok((entered, Obstacle::Draft));
    }
    Ok((core.host.paste(request).await?, Obstacle::Draft))
}

async fn update_tab(core: &Core, key: &TabKey, change: impl FnOnce(&mut Tab) + Clone + Send + 'static) -> Result<()> {
    let key = key.clone();
    let update = move |tx: &mut Tx<'_>| {
        let Some(mut tab) = tx.tab(&key) else { return Ok(()) };
        change(&mut tab);
        tx.put_tab(tab)
    };
    core.store.write(update).await
}

/// Tries once. Text that stays counts as a draft from then on.
async fn clear_leftover(core: &Core, target: &Target) -> Result<Target> {
    let key = &target.tab.key;
    update_tab(core, key, |tab| tab.run.iter_mut().for_each(|run| run.composer_dirty = false)).await?;
    core.host.press(key, CLEAR_COMPOSER, target.foreground_pid()).await?;
    Target::find_when(core, key, |now| now.composer == Composer::Empty).await
}

/// Waits for the engine to signal that it took the prompt, pressing Enter again if the first was swallowed.
async fn confirm(core: &Core, before: &Target) -> Option<bool> {
    let (key, run) = (&before.tab.key, &before.run);
    let reports = before.tab.activity.as_ref().is_some_and(|now| matches!(now.source, Signal::Report | Signal::Osc));
    if before.foreground_pid().is_some() || !(run.protocol.facts().signals || reports) {
        return None;
    }
    let has_taken = |tab: &Tab| tab.run.as_ref().is_some_and(|now| now.prompts_taken > run.prompts_taken);
    let has_answered = |tab: &Tab| has_taken(tab) || tab.state() == Some(State::Dead);
    for (index, time_limit) in SUBMIT_TIMEOUT.into_iter().enumerate() {
        if let Ok(tab) = timeout(time_limit, core.store.until(key, has_answered)).await {
            return Some(tab.is_some_and(|tab| has_taken(&tab)));
        }
        // Mid-turn, an engine may keep the prompt until later, and a menu could open under the next Enter.
        let Ok(now) = Target::find(core, key).await else { break };
        if before.tab.state() == Some(State::Running) && now.composer != Composer::HasText {
            return None;
        }
        // An empty composer has taken the Enter, and the engine is only slow to say so.
        let needs_enter = now.composer != Composer::Empty && index + 1 < SUBMIT_TIMEOUT.len();
        if now.is_at_dialog() || needs_enter && core.host.press(key, b"\r", None).await != Ok(true) {
            break;
        }
    }
    Some(false)
}

fn awaiting_permission(key: &TabKey) -> Error {
    let task = key.task.as_str();
    Error::new(
        Code::AwaitingPermission,
        format!("{} shows a dialog, or no composer that Rove knows, so a prompt could answer a menu", key.session()),
    )
    .task(task)
    .with(|error| error.tab_ids = vec![key.tab.to_string()])
    .hint(format!(
        "Look with `rove attach {task}`, close any menu, and send again. If none is open, the engine's look has \
         changed: type the prompt there, and start it as a custom engine whose `engineProtocol` is `generic`."
    ))
    .next(["api", "read-output", "--task-id", task, "--source", "terminal"])
}
