//! Whose move a task is, going by what has been observed and not by its declared status.

use rove_proto::pb::State;
use rove_proto::standing::Group;

use super::inbox::is_stuck;
use crate::model::{Activity, Task};

/// An engine that retries by itself has started again by then.
const ERROR_PATIENCE_MS: i64 = 20_000;
/// Time for whoever ended an engine to start the next.
const DEATH_PATIENCE_MS: i64 = 60_000;

/// `running` is `None` when nobody could look.
pub(crate) fn standing(task: &Task, activity: Option<&Activity>, running: Option<bool>, now: i64) -> Group {
    match apart_from_pulls(task, activity, running, now) {
        _ if task.supervision.pulls.given_up_at().is_some() && !task.is_concluded() => Group::WaitingOnYou,
        group if group != Group::Working && is_stuck(task) => Group::WaitingOnYou,
        group if group != Group::WaitingOnYou && task.supervision.pulls.are_approved() => Group::Landing,
        group => group,
    }
}

/// When the passing of time alone may change a task's group.
pub(crate) fn regroups_at(activity: &Activity) -> Option<i64> {
    match activity.state {
        State::Error => Some(activity.at + ERROR_PATIENCE_MS),
        State::Dead => Some(activity.at + DEATH_PATIENCE_MS),
        _ => None,
    }
}

fn apart_from_pulls(task: &Task, activity: Option<&Activity>, running: Option<bool>, now: i64) -> Group {
    if task.deletion.is_some() || task.supervision.open_gates().next().is_some() {
        return Group::WaitingOnYou;
    }
    if task.supervision.unsent.needs_a_person() && !task.is_concluded() {
        return Group::WaitingOnYou;
    }
    let has_report = task.has_current_report();
    let at_rest = |has_finished: bool| match (has_finished || has_report) && !task.is_concluded() {
        true => Group::ReadyForReview,
        false => Group::Idle,
    };
    let Some(activity) = activity.filter(|_| running.is_some()) else {
        return if has_report || task.is_concluded() { at_rest(false) } else { Group::Unknown };
    };
    let age = rove_proto::time::age(activity.at, now);
    match activity.state {
        State::Running => Group::Working,
        State::PermissionNeeded => Group::WaitingOnYou,
        State::RateLimited if task.supervision.quota_resume.is_some() => Group::Working,
        _ if task.is_concluded() => Group::Idle,
        State::Error if age < ERROR_PATIENCE_MS => Group::Working,
        State::Error | State::RateLimited => Group::WaitingOnYou,
        State::Dead if !has_report && age >= DEATH_PATIENCE_MS => Group::WaitingOnYou,
        state => at_rest(state == State::TurnComplete),
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::{Signal, TaskStatus};

    use super::*;
    use crate::model::{Backend, EnginePin, Protocol, Report, Workspace, WorkspaceState};
    use crate::workspace::Checkout;

    #[test]
    fn an_error_and_a_death_have_to_last_before_they_are_yours() {
        let engine = EnginePin { command: "x".into(), protocol: Protocol::Generic, model: None, effort: None };
        let workspace = Workspace::new(Backend::Worktree, WorkspaceState::OnDisk, Checkout::of_folder("/".into()));
        let plain = Task::new("t".into(), String::new(), workspace, engine);
        let reported = Task { report: Some(Report::default()), ..plain.clone() };
        let done = Task { status: TaskStatus::Done, ..reported.clone() };
        for (task, state, age, group) in [
            (&plain, State::Error, ERROR_PATIENCE_MS - 1, Group::Working),
            (&plain, State::Error, ERROR_PATIENCE_MS, Group::WaitingOnYou),
            (&plain, State::Dead, DEATH_PATIENCE_MS - 1, Group::Idle),
            (&plain, State::Dead, DEATH_PATIENCE_MS, Group::WaitingOnYou),
            (&reported, State::Dead, DEATH_PATIENCE_MS, Group::ReadyForReview),
            (&reported, State::Running, 0, Group::Working),
            (&done, State::TurnComplete, 0, Group::Idle),
            (&done, State::PermissionNeeded, 0, Group::WaitingOnYou),
        ] {
            let activity = Activity { state, at: 0, source: Signal::Hook, detail: None };
            assert_eq!(standing(task, Some(&activity), Some(true), age), group, "{state:?} for {age} ms");
        }
    }
}
