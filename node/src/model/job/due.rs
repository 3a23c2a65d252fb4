//! What a job that has started needs next, as a pure function of its task and its engine.

use rove_engines::Activity;
use rove_proto::pb::{PrLifecycle, Signal, State, TurnOutcome};
use rove_runtime::prelude::*;

use super::{Goal, Job, Phase};
use crate::model::supervision::{Blocker, Busy, PromptScope, verdict};
use crate::model::{Tab, Task};

/// An `add` has taken the task's lock by then.
const START_GRACE_MS: i64 = 3_000;
/// A false end of turn is soon followed by a menu or by more work.
const SETTLING_MS: i64 = 1_500;
const LONGEST_PAUSE_MS: i64 = 10 * 60_000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Due {
    /// The task has landed by other means.
    NoteLanded,
    /// Somebody has prompted the agent.
    Resume,
    /// The agent waits for an answer or a quota, so its time does not run.
    StopClock,
    StartClock,
    StartEngine,
    SendPrompt,
    Retry(String),
    GiveUp(String),
    EndEngine,
    /// The agent has finished its turn.
    Finish,
    PublishAgain,
    NoteMerged,
    /// Its pull request conflicts with its base, or is behind it.
    SendBack,
    GiveUpOnPull(String),
}

/// `tab` is the task's first.
pub(crate) fn due(task: &Task, job: &Job, tab: Option<&Tab>, now: i64) -> Option<Due> {
    let activity = tab.and_then(|tab| tab.activity.as_ref());
    let began_turn_after =
        |at: i64| activity.is_some_and(|it| it.at > at && (it.is_mid_turn() || it.state == State::TurnComplete));
    let has_landed = task.workspace.landed.as_ref().is_some_and(|landed| landed.at >= job.began_at);
    match &job.phase {
        Phase::Waiting(_) | Phase::Landed | Phase::Finished { .. } => None,
        _ if has_landed => Some(Due::NoteLanded),
        Phase::Prompting { not_before, .. } => (*not_before <= now).then_some(Due::SendPrompt),
        Phase::Working { since } => while_working(task, job, tab, *since, now),
        Phase::Published { url, at, commit } => of_pull(task, url, commit, began_turn_after(*at)),
        // A person may merge a pull request that Rove has given up on.
        Phase::Unpublished { at, .. } | Phase::Stuck { at, .. }
            if matches!(job.goal, Goal::Publish { .. }) && task.supervision.pulls.merged_at > Some(*at) =>
        {
            Some(Due::NoteMerged)
        }
        Phase::Unpublished { at, .. } if began_turn_after(*at) => Some(Due::Resume),
        Phase::Unpublished { at, tries, .. } => {
            let pause = 2_i64.saturating_pow(*tries).saturating_mul(1_000).min(LONGEST_PAUSE_MS / 2);
            (time::age(*at, now) >= pause).then_some(Due::PublishAgain)
        }
        Phase::Offered { at, .. } | Phase::Stuck { at, .. } => {
            (job.offers_by_itself && began_turn_after(*at)).then_some(Due::Resume)
        }
    }
}

fn of_pull(task: &Task, url: &str, commit: &str, has_new_turn: bool) -> Option<Due> {
    let resume = has_new_turn.then_some(Due::Resume);
    let Some(pull) = task.supervision.pulls.attached.get(url) else { return resume };
    let give_up = |why| Some(Due::GiveUpOnPull(why));
    // A status with no prospect was asked for before this commit was published.
    let is_outdated = pull.prospect.is_some_and(|it| it.is_behind || pull.conflicts());
    match pull.lifecycle() {
        PrLifecycle::Merged => Some(Due::NoteMerged),
        PrLifecycle::Closed => give_up(format!("{url} was closed without a merge")),
        _ if task.supervision.pulls.given_up_at().is_some() => give_up(format!("the checks of {url} go on failing")),
        _ if has_new_turn => resume,
        _ if is_outdated && pull.head_sha == commit => Some(Due::SendBack),
        _ if is_outdated => give_up(format!("{url} has somebody else's commits, and lacks those of its base")),
        _ if pull.prospect.is_some_and(|it| !it.is_requested) => {
            give_up(format!("GitHub will not merge {url}: auto-merge was turned off, or it has left the merge queue"))
        }
        _ => None,
    }
}

fn while_working(task: &Task, job: &Job, tab: Option<&Tab>, since: Option<i64>, now: i64) -> Option<Due> {
    let Some(tab) = tab.filter(|tab| tab.run.is_some()) else { return without_engine(task, job, now) };
    let runnability = verdict(task, std::slice::from_ref(tab), &PromptScope::WholeTask, false, now);
    let busy = Busy::of(tab, now);
    let waits_for_others = task.supervision.quota_resume.is_some()
        || Blocker::AwaitingOwner.explains(&runnability) && tab.activity.as_ref().is_some_and(has_ended_well);
    if waits_for_others && busy.is_none() {
        return since.map(|_| Due::StopClock);
    }
    let Some(since) = since else { return Some(Due::StartClock) };
    let next = tab.activity.as_ref().filter(|_| busy.is_none()).and_then(|activity| {
        let rested = time::age(activity.at.max(since), now);
        match activity.state {
            _ if has_ended_well(activity) && Blocker::ReportMissing.explains(&runnability) => {
                (rested >= SETTLING_MS).then(|| Due::Retry("it has stopped without its report".to_owned()))
            }
            _ if has_ended_well(activity) => {
                let is_settled = activity.source != Signal::Hook && activity.source != Signal::Transcript
                    || time::age(activity.at, now) >= SETTLING_MS;
                let has_prompts = !task.supervision.queued.is_empty() && tab.has_engine();
                (runnability.run && is_settled && !has_prompts).then(|| by_report(task, since))
            }
            State::Idle if tab.run.as_ref().is_some_and(|run| run.prompts_taken > 0) && runnability.run => {
                (rested >= SETTLING_MS).then(|| Due::GiveUp("its turn was interrupted".to_owned()))
            }
            State::Dead | State::Error | State::RateLimited => after_failure(job, activity, rested),
            _ => None,
        }
    });
    let is_overdue = job.limits.time_limit_ms.is_some_and(|limit| now.saturating_sub(since) >= limit);
    // An agent that has finished in time is not ended while its turn settles.
    let has_finished = busy.is_none() && runnability.run && tab.activity.as_ref().is_some_and(has_ended_well);
    next.or((is_overdue && !has_finished).then_some(Due::EndEngine))
}

/// An engine that runs once ends by exiting, and one that announces its own state may know no other rest than `idle`.
pub(crate) fn has_ended_well(activity: &Activity) -> bool {
    match activity.state {
        State::TurnComplete => true,
        State::Idle => activity.source == Signal::Osc,
        State::Dead => activity.detail.as_ref().is_some_and(|exit| exit["code"] == 0),
        _ => false,
    }
}

fn without_engine(task: &Task, job: &Job, now: i64) -> Option<Due> {
    if time::age(job.began_at, now) < START_GRACE_MS {
        return None;
    }
    Some(match &task.supervision.startup.failure {
        _ if task.prompt.is_some() || job.first_prompt.is_none() => Due::GiveUp("its engine's tab was closed".into()),
        Some(problem) => Due::Retry(format!("its engine did not start: {}", problem.note)),
        None => Due::StartEngine,
    })
}

/// A worker that says that it has not finished is believed.
fn by_report(task: &Task, since: i64) -> Due {
    let report = task.report.as_ref().filter(|report| report.at >= since);
    match report.and_then(|report| Some((report.outcome?, report.summary.as_deref().unwrap_or_default()))) {
        Some((outcome, summary)) if outcome != TurnOutcome::Done => {
            Due::GiveUp(format!("it reports {}: {summary}", outcome.name()))
        }
        _ => Due::Finish,
    }
}

/// Each pause is longer than the last. An engine gets the longer ones, since it may retry a request by itself.
fn after_failure(job: &Job, activity: &Activity, rested: i64) -> Option<Due> {
    let note = activity.note().map(|note| format!(": {note}")).unwrap_or_default();
    let (why, first_pause_ms) = match activity.state {
        State::Dead => (format!("its engine has ended{note}"), 500),
        _ => (format!("its engine has failed{note}"), 10_000),
    };
    let failure = activity.detail.as_ref().map(|detail| &detail["failure"]);
    if failure.is_some_and(|failure| failure == "auth" || failure == "billing") {
        return Some(Due::GiveUp(why));
    }
    let pauses_taken = if job.retries_used < job.limits.retries { job.retries_used } else { 0 };
    let pause = 6_i64.saturating_pow(pauses_taken).saturating_mul(first_pause_ms).min(LONGEST_PAUSE_MS);
    (rested >= pause).then_some(Due::Retry(why))
}
