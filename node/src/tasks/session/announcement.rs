//! Records the states that a program prints as OSC 7501 sequences.

use rove_engines::{Activity, RunPhase};
use rove_proto::Result;
use rove_proto::pb::{self, Announcement, Signal, State};

use super::readings;
use crate::model::{Tab, TabKey, TabKind};
use crate::store::Tx;

/// This runs in the transaction, since a report may have arrived after the session was read.
pub(super) fn record(tx: &mut Tx<'_>, key: &TabKey, event: &pb::HookEvent) -> Result<()> {
    let Some(tab) = tx.tab(key) else { return Ok(()) };
    let mut reading = readings::begin(&tab);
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
    readings::save(reading, tx, tab)?;
    // After `clear` the state is unknown. Watchers and deliveries have already been told that the turn is over.
    match tx.tab(key).filter(|_| event.announcement() == Announcement::Clear) {
        Some(tab) => tx.put_tab(Tab { activity: None, ..tab }),
        None => Ok(()),
    }
}
