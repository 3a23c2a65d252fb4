//! Which attention group a task is in, judged by what was observed and not by its declared status.

use rove_engines::Activity;
use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{JobPhase, State};

use super::inbox::is_stuck;
use crate::model::Task;
use crate::model::job::due::has_ended_well;

/// An engine that retries by itself has started again within this time.
const ERROR_TIMEOUT_MS: i64 = 20_000;
/// A person or agent that ended an engine has this long to start the next one.
const DEATH_TIMEOUT_MS: i64 = 60_000;

/// `running` is `None` if the PTY host could not be asked.
pub(crate) fn attention_group(
    task: &Task,
    activity: Option<&Activity>,
    running: Option<bool>,
    now: i64,
) -> AttentionGroup {
    let group = group_by_job(task, activity).unwrap_or_else(|| group_by_activity(task, activity, running, now));
    let has_failing_checks = task.supervision.pulls.given_up_at().is_some() && !task.is_concluded();
    if has_failing_checks || group == AttentionGroup::WaitingOnYou || group != AttentionGroup::Working && is_stuck(task)
    {
        return AttentionGroup::WaitingOnYou;
    }
    if task.supervision.pulls.are_approved() { AttentionGroup::Landing } else { group }
}

/// When the passing of time alone may change a task's group.
pub(crate) fn regroups_at(activity: &Activity) -> Option<i64> {
    match activity.state {
        State::Error => Some(activity.at + ERROR_TIMEOUT_MS),
        State::Dead => Some(activity.at + DEATH_TIMEOUT_MS),
        _ => None,
    }
}

/// While Rove sees a task through, an engine that has failed or ended is its own business.
fn group_by_job(task: &Task, activity: Option<&Activity>) -> Option<AttentionGroup> {
    let is_at_dialog = activity.is_some_and(|now| now.state == State::PermissionNeeded);
    let has_exited = activity.is_some_and(|now| now.state == State::Dead && has_ended_well(now));
    Some(match task.job.as_ref()?.shown_phase() {
        _ if asks_a_person(task) || is_at_dialog => return None,
        JobPhase::Blocked | JobPhase::Stuck => AttentionGroup::WaitingOnYou,
        JobPhase::Waiting | JobPhase::Starting => AttentionGroup::Idle,
        JobPhase::Working if is_stuck(task) && activity.is_some_and(has_ended_well) => AttentionGroup::WaitingOnYou,
        JobPhase::Working => AttentionGroup::Working,
        JobPhase::Landing => AttentionGroup::Landing,
        JobPhase::Finished if has_exited && !task.is_concluded() => AttentionGroup::ReadyForReview,
        JobPhase::Finished | JobPhase::Landed | JobPhase::Unspecified => return None,
    })
}

fn asks_a_person(task: &Task) -> bool {
    let has_stuck_prompt = task.supervision.unsent.needs_a_person() && !task.is_concluded();
    task.deletion.is_some() || task.supervision.open_gates().next().is_some() || has_stuck_prompt
}

fn group_by_activity(task: &Task, activity: Option<&Activity>, running: Option<bool>, now: i64) -> AttentionGroup {
    if asks_a_person(task) {
        return AttentionGroup::WaitingOnYou;
    }
    let has_report = task.has_current_report();
    let at_rest = |has_finished: bool| match (has_finished || has_report) && !task.is_concluded() {
        true => AttentionGroup::ReadyForReview,
        false => AttentionGroup::Idle,
    };
    let Some(activity) = activity.filter(|_| running.is_some()) else {
        return if has_report || task.is_concluded() { at_rest(false) } else { AttentionGroup::Unknown };
    };
    let age = rove_proto::time::age(activity.at, now);
    match activity.state {
        State::Running => AttentionGroup::Working,
        State::PermissionNeeded => AttentionGroup::WaitingOnYou,
        State::RateLimited if task.supervision.quota_resume.is_some() => AttentionGroup::Working,
        _ if task.is_concluded() => AttentionGroup::Idle,
        State::Error if age < ERROR_TIMEOUT_MS => AttentionGroup::Working,
        State::Error | State::RateLimited => AttentionGroup::WaitingOnYou,
        State::Dead if !has_report && age >= DEATH_TIMEOUT_MS => AttentionGroup::WaitingOnYou,
        state => at_rest(state == State::TurnComplete),
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::{Signal, TaskStatus};

    use super::*;
    use crate::model::{Backend, Report, Workspace, WorkspaceState};
    use rove_engines::{EnginePin, Protocol};
    use rove_git::worktree::Checkout;

    #[test]
    fn an_error_and_a_death_have_to_last_before_they_are_yours() {
        let engine = EnginePin { command: "x".into(), protocol: Protocol::Generic, model: None, effort: None };
        let workspace = Workspace::new(Backend::Worktree, WorkspaceState::OnDisk, Checkout::of_folder("/".into()));
        let plain = Task::new("t".into(), String::new(), workspace, engine);
        let reported = Task { report: Some(Report::default()), ..plain.clone() };
        let done = Task { status: TaskStatus::Done, ..reported.clone() };
        for (task, state, age, group) in [
            (&plain, State::Error, ERROR_TIMEOUT_MS - 1, AttentionGroup::Working),
            (&plain, State::Error, ERROR_TIMEOUT_MS, AttentionGroup::WaitingOnYou),
            (&plain, State::Dead, DEATH_TIMEOUT_MS - 1, AttentionGroup::Idle),
            (&plain, State::Dead, DEATH_TIMEOUT_MS, AttentionGroup::WaitingOnYou),
            (&reported, State::Dead, DEATH_TIMEOUT_MS, AttentionGroup::ReadyForReview),
            (&reported, State::Running, 0, AttentionGroup::Working),
            (&done, State::TurnComplete, 0, AttentionGroup::Idle),
            (&done, State::PermissionNeeded, 0, AttentionGroup::WaitingOnYou),
        ] {
            let activity = Activity { state, at: 0, source: Signal::Hook, detail: None };
            assert_eq!(attention_group(task, Some(&activity), Some(true), age), group, "{state:?} for {age} ms");
        }
    }
}
