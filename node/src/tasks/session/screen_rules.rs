//! The state of a plugin's engine, by the rules in its manifest.

use rove_engines::{Reading, RunPhase};
use rove_proto::pb::{Signal, State};
use rove_runtime::plugin::{Rule, ScreenState};

/// The first rule that matches decides. With none, the state stays as it is.
pub(super) fn read(rules: &[Rule], screen: &[String], reading: &mut Reading) {
    // What the engine says itself counts for more than how it looks.
    if matches!(reading.source(), Some(Signal::Hook | Signal::Report | Signal::Osc)) {
        return;
    }
    let Some(shown) = rules.iter().find_map(|rule| rule.read(screen)) else { return };
    let state = match (shown, reading.state()) {
        (ScreenState::Working, _) => State::Running,
        (ScreenState::Blocked, _) => State::PermissionNeeded,
        (ScreenState::Idle, Some(State::Running | State::PermissionNeeded | State::TurnComplete)) => {
            State::TurnComplete
        }
        (ScreenState::Idle, _) => State::Idle,
    };
    let is_mid_turn = |state| matches!(state, Some(State::Running | State::PermissionNeeded));
    if is_mid_turn(Some(state)) && !is_mid_turn(reading.state()) {
        reading.take_prompt();
    }
    reading.phase = Some(RunPhase::Ready);
    reading.enter(state, Signal::Screen);
}
