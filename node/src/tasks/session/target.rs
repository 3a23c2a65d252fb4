//! A snapshot of a tab with an engine in it, which tells whether a prompt could be pasted now.

use rove_engines::{Activity, Composer};
use rove_proto::pb::Stage;
use tokio::time::Instant;

use crate::model::supervision::Obstacle;
use crate::tasks::host::running_engine;
use crate::tasks::prelude::*;

/// A screen may be read half drawn, or before it shows the effect of the last key.
const REDRAW_MS: i64 = 1_000;
/// A command may fetch something before it shows its menu.
const COMMAND_MS: i64 = 60_000;
const REDRAW_TIMEOUT: Duration = Duration::from_secs(2);
const ENDING_CHARS: usize = 24;
const SCREEN_POLL: Duration = Duration::from_millis(25);

pub(super) struct PasteTarget {
    pub tab: Tab,
    pub run: Run,
    pub protocol: Protocol,
    pub info: pb::SessionInfo,
    pub composer: Composer,
    /// The screen shows one of the dialogs that Rove knows.
    shows_dialog: bool,
    screen: Vec<String>,
}

impl PasteTarget {
    pub(super) async fn find(core: &Core, key: &TabKey) -> Result<Self> {
        let screen = match core.host.screen_with_layout(key).await {
            Err(error) if error.code() == Code::TabNotFound => return Err(engine_not_running(key)),
            screen => screen.map_err(|error| error.task(&key.task))?,
        };
        let info = screen.info.clone().unwrap_or_default();
        let tab = core.store.tab(key).ok_or_else(|| Error::task_not_found(&key.task))?;
        let run = tab.run.clone().filter(|run| !run.asleep).ok_or_else(|| engine_not_running(key))?;
        let awaited = (info.stage() == Stage::Init).then_some(run.protocol);
        let protocol = running_engine(&run, &info).or(awaited).ok_or_else(|| engine_not_running(key))?;
        let shows_dialog = protocol.adapter().shows_dialog(&screen.lines);
        let composer = protocol.composer(&screen);
        Ok(Self { tab, run, protocol, info, composer, shows_dialog, screen: screen.lines })
    }

    /// Looks again until the target passes `test`, or has had the time to draw its screen.
    pub(super) async fn find_when(core: &Core, key: &TabKey, test: impl Fn(&Self) -> bool) -> Result<Self> {
        let deadline = Instant::now() + REDRAW_TIMEOUT;
        loop {
            let target = Self::find(core, key).await?;
            if test(&target) || Instant::now() >= deadline {
                return Ok(target);
            }
            sleep(SCREEN_POLL).await;
        }
    }

    /// Whether the screen has been fully drawn, so that reading it again would give the same answer.
    pub(super) fn is_settled(&self) -> bool {
        if self.is_at_known_dialog() || self.info.stage() == Stage::Init {
            return true;
        }
        match self.composer {
            Composer::Closed => false,
            Composer::HasText => self.typing().is_touched || self.has_leftover(),
            Composer::Empty => !self.may_lag_keys(),
            Composer::Unknown => true,
        }
    }

    pub(super) fn foreground_pid(&self) -> Option<u32> {
        self.info.foreground.as_ref().filter(|_| self.info.stage() == Stage::Shell).map(|process| process.pid)
    }

    fn typing(&self) -> pb::Typing {
        self.info.typing.unwrap_or_default()
    }

    /// The count of keys at which the composer was empty. The PTY host refuses a paste if a key has come since.
    pub(super) fn empty_at_keys(&self) -> Option<u64> {
        (self.composer == Composer::Empty).then(|| self.typing().keys)
    }

    /// Whether the screen may not show the last key yet. Enter counts: a command empties the composer before its menu
    /// opens.
    fn may_lag_keys(&self) -> bool {
        time::age(self.typing().last_key_at, time::now()) < REDRAW_MS
    }

    /// Whether a turn, or a command that a person has given, could open a menu at any moment.
    pub(super) fn may_open_menu(&self) -> bool {
        self.tab.state() == Some(State::Running) || time::age(self.typing().last_key_at, time::now()) < COMMAND_MS
    }

    /// Whether a person has a draft in the composer.
    pub(super) fn has_typed_text(&self) -> bool {
        match self.composer {
            Composer::HasText => self.typing().keys > 0 && !self.has_leftover(),
            Composer::Unknown | Composer::Closed => self.typing().draft.is_some(),
            Composer::Empty => false,
        }
    }

    /// Whether the composer holds an earlier prompt, and nobody has typed since.
    pub(super) fn has_leftover(&self) -> bool {
        let Some(now) = self.tab.activity.as_ref().filter(|now| !now.is_mid_turn()) else { return false };
        let is_untouched =
            !self.typing().is_touched && self.typing().last_key_at <= now.at.max(self.tab.prompted_at.unwrap_or(0));
        self.composer == Composer::HasText && self.run.composer_dirty && is_untouched
    }

    fn is_at_known_dialog(&self) -> bool {
        // A reported dialog does not count, since the report stands even after a person has answered it.
        let is_signalled = |now: &Activity| now.state == State::PermissionNeeded && now.source != Signal::Report;
        self.run.at_menu || self.tab.activity.as_ref().is_some_and(is_signalled) || self.shows_dialog
    }

    /// Whether `text`, just pasted, waits for its Enter. Long text can change a composer past recognition, but a menu
    /// would not show its end.
    pub(super) fn shows_pasted(&self, text: &str) -> bool {
        let ending: String = text.chars().rev().filter(|it| it.is_alphanumeric()).take(ENDING_CHARS).collect();
        let shown = self.screen.iter().rev().flat_map(|line| line.chars().rev()).filter(|it| it.is_alphanumeric());
        let shows_ending = ending.chars().count() == ENDING_CHARS && shown.collect::<String>().contains(&ending);
        !self.is_at_known_dialog()
            && (self.composer == Composer::HasText || self.composer == Composer::Closed && shows_ending)
    }

    pub(super) fn is_at_dialog(&self) -> bool {
        self.is_at_known_dialog() || self.composer == Composer::Closed
    }

    /// Why a prompt cannot be pasted now. A [leftover](Self::has_leftover) is no obstacle, since it can be cleared.
    pub(super) fn obstacle(&self, needs_raw_mode: bool) -> Option<Obstacle> {
        let lacks_mode =
            needs_raw_mode && !self.info.raw_mode || self.protocol.facts().signals && !self.info.bracketed_paste;
        let is_unused = self.tab.has_engine() && self.run.prompts_taken == 0 && self.typing().keys == 0;
        let has_draft = match self.composer {
            Composer::HasText => !self.has_leftover(),
            Composer::Empty => self.may_lag_keys(),
            Composer::Unknown => self.typing().draft.is_some(),
            Composer::Closed => false,
        };
        if self.info.stage() == Stage::Init {
            Some(Obstacle::Starting)
        } else if self.is_at_known_dialog() {
            Some(Obstacle::Dialog)
        } else if has_draft && self.typing().keys > 0 {
            Some(Obstacle::Draft)
        } else if is_starting(&self.tab) || lacks_mode {
            Some(Obstacle::Starting)
        } else if self.composer == Composer::Closed {
            // An engine can signal that it is up before it has drawn its composer.
            Some(if is_unused { Obstacle::Starting } else { Obstacle::Dialog })
        } else {
            has_draft.then_some(Obstacle::Draft)
        }
    }
}

/// Whether the engine is not up yet, or has yet to take the prompt among its arguments.
pub(super) fn is_starting(tab: &Tab) -> bool {
    let awaits_first_prompt =
        tab.activity.as_ref().is_some_and(|now| (now.state, now.source) == (State::Running, Signal::Launch));
    tab.run.as_ref().is_some_and(|run| run.phase == RunPhase::Starting) || awaits_first_prompt
}

/// Tells the PTY host if the tab has left a dialog, so that the keys which answered it do not count as a draft.
pub(crate) async fn note_closed_dialog(core: &Core, before: &Tab) {
    let Some(dialog) = before.activity.as_ref().filter(|then| then.state == State::PermissionNeeded) else { return };
    if core.store.tab(&before.key).is_some_and(|now| now.state() != Some(State::PermissionNeeded)) {
        // If the host does not hear this, prompts wait for an Enter, and the Inbox says so.
        let _ = core.host.close_dialog(&before.key, dialog.at).await;
    }
}

pub(super) fn engine_not_running(key: &TabKey) -> Error {
    let task = key.task.as_str();
    Error::new(Code::EngineNotRunning, format!("no engine runs in {}, so nothing was written", key.session()))
        .task(task)
        .hint("`tab-revive --restart-exited` goes on with its conversation, and `send --tab new` starts another.")
        .next(["api", "read-output", "--task-id", task, "--source", "terminal"])
}

pub(super) fn session_failed(key: &TabKey, message: &str) -> Error {
    Error::new(Code::SessionFailed, message).task(&key.task).with(|error| error.session = Some(key.session()))
}
