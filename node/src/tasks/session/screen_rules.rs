//! The state of a plugin's engine, by the rules in its manifest.

use rove_engines::{Reading, RunPhase};
use rove_proto::pb::{Signal, State};
use rove_runtime::plugin::{Rule, ScreenState};

/// The first rule that matches decides. With none, the state stays as it is.
pub(super) fn read(rules: &[Rule], screen: &[String], reading: &mut Reading) {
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
