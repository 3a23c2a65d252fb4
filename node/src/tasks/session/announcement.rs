//! States that a program prints as OSC 7501.

use rove_engines::{Activity, RunPhase};
use rove_proto::Result;
use rove_proto::pb::{self, Announcement, Signal, State};

use super::readings;
use crate::model::{Tab, TabKey, TabKind};
use crate::store::Tx;

/// Judged in the transaction, since a report may have come in after the session was looked at.
pub(super) fn record(tx: &mut Tx<'_>, key: &TabKey, event: &pb::HookEvent) -> Result<()> {
    let Some(tab) = tx.tab(key) else { return Ok(()) };
    let mut reading = readings::begin(&tab);
    let has_died = tab.kind == TabKind::Engine && !tab.has_engine();
    // Anything that the engine runs can print, so what the engine itself says counts for more.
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
    // Watchers and deliveries have heard that the turn is over, and from here on nothing is known.
    match tx.tab(key).filter(|_| event.announcement() == Announcement::Clear) {
        Some(tab) => tx.put_tab(Tab { activity: None, ..tab }),
        None => Ok(()),
    }
}
