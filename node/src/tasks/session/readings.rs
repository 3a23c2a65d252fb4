//! Turns an engine's signals into a tab's activity, and saves that.

use rove_engines::{Activity, Reading};
use rove_proto::pb::Announcement;
use rove_runtime::plugin::{Rule, ScreenState};

use crate::tasks::prelude::*;

pub(crate) fn begin(tab: &Tab) -> Reading {
    Reading::from_known(tab.run.as_ref(), tab.conversation.clone(), tab.activity.clone())
}

/// Whether the reading is worth saving. A later position in the signals is not, by itself.
pub(crate) fn changes(reading: &Reading, tab: &Tab) -> bool {
    let Some(run) = &tab.run else { return true };
    !reading.transitions.is_empty()
        || reading.prompts_taken > 0
        || reading.at_menu.is_some_and(|at_menu| at_menu != run.at_menu)
        || reading.phase.is_some_and(|phase| phase > run.phase)
        || reading.conversation != tab.conversation
        || reading.bookmark.stopping_since != run.bookmark.stopping_since
}

/// Saves the transitions and the counts. The bookmark and the conversation are the observer's to save.
pub(crate) fn save(reading: Reading, tx: &mut Tx<'_>, mut tab: Tab) -> Result<()> {
    let run = tab.run.as_ref().map_or("", |run| &run.generation);
    tx.supervise(&tab.key.task, |supervision| {
        if reading.prompts_taken > 0 && tab.prompted_at.is_some() {
            supervision.observe_sent_prompt();
        }
        reading.events.iter().for_each(|sign| supervision.observe(&tab.key.tab, run, sign));
        if let Some(last) = reading.transitions.last() {
            supervision.observe_jobs(run, last);
        }
    })?;
    // A turn that fails or is interrupted does not go on to a prompt that was waiting in the engine.
    let is_cut_short = |next: &Activity| match next.state {
        State::Idle => reading.known.as_ref().is_some_and(Activity::is_mid_turn),
        state => matches!(state, State::Error | State::RateLimited | State::Dead),
    };
    if reading.prompts_taken > 0 || reading.transitions.iter().any(is_cut_short) {
        tab.prompted_at = None;
    }
    for activity in reading.transitions {
        tx.transition(&mut tab, activity)?;
    }
    if let Some(run) = &mut tab.run {
        run.phase = run.phase.max(reading.phase.unwrap_or(run.phase));
        run.prompts_taken += reading.prompts_taken;
        run.at_menu = reading.at_menu.unwrap_or(run.at_menu);
        run.composer_dirty = reading.composer_dirty.unwrap_or(run.composer_dirty);
    }
    tx.put_tab(tab)
}

/// Records a state that a program has printed as an OSC 7501 sequence.
/// This runs in the transaction, since a report may have arrived after the session was read.
pub(super) fn record_announcement(tx: &mut Tx<'_>, key: &TabKey, event: &pb::HookEvent) -> Result<()> {
    let Some(tab) = tx.tab(key) else { return Ok(()) };
    let mut reading = begin(&tab);
    let has_died = tab.kind == TabKind::Engine && !tab.has_engine();
    // Any program that the engine runs can print a state, so the engine's own signals come first.
    if has_died || matches!(reading.source(), Some(Signal::Hook | Signal::Report)) {
        return Ok(());
    }
    let state = match event.announcement() {
        Announcement::Working => State::Running,
        Announcement::Blocked => State::PermissionNeeded,
        Announcement::Done => State::TurnComplete,
        Announcement::Error => State::Error,
        Announcement::Idle => State::Idle,
        Announcement::Clear if reading.source() == Some(Signal::Osc) => State::Idle,
        Announcement::Clear | Announcement::Unspecified => return Ok(()),
    };
    let is_mid_turn = reading.activity().is_some_and(Activity::is_mid_turn);
    if state == State::Running && !is_mid_turn {
        reading.take_prompt();
    }
    reading.phase = Some(RunPhase::Ready);
    reading.enter_at(event.at, state, Signal::Osc, None);
    save(reading, tx, tab)?;
    // After `clear` the state is unknown. Watchers and deliveries have already been told that the turn is over.
    match tx.tab(key).filter(|_| event.announcement() == Announcement::Clear) {
        Some(tab) => tx.put_tab(Tab { activity: None, ..tab }),
        None => Ok(()),
    }
}

/// Reads the state of a plugin's engine from its screen. The first rule of its manifest that matches decides.
pub(super) fn apply_screen_rules(rules: &[Rule], screen: &[String], reading: &mut Reading) {
    // The engine's own signals come before what its screen shows.
    if matches!(reading.source(), Some(Signal::Hook | Signal::Report | Signal::Osc)) {
        return;
    }
    let Some(shown) = rules.iter().find_map(|rule| rule.read(screen)) else { return };
    let is_mid_turn = |state| matches!(state, Some(State::Running | State::PermissionNeeded));
    let has_had_turn = is_mid_turn(reading.state()) || reading.state() == Some(State::TurnComplete);
    let state = match shown {
        ScreenState::Working => State::Running,
        ScreenState::Blocked => State::PermissionNeeded,
        ScreenState::Idle if has_had_turn => State::TurnComplete,
        ScreenState::Idle => State::Idle,
    };
    if is_mid_turn(Some(state)) && !is_mid_turn(reading.state()) {
        reading.take_prompt();
    }
    reading.phase = Some(RunPhase::Ready);
    reading.enter(state, Signal::Screen);
}
