use rove_engines::run::Run;
use rove_engines::{Activity, EnginePin, Protocol, RunPhase};
use rove_git::worktree::Checkout;
use rove_proto::pb::{Signal, State};

use super::due::{Due, due};
use super::*;
use crate::model::{Backend, Tab, Task, Workspace, WorkspaceState};

const MINUTE: i64 = 60_000;

fn id() -> TaskId {
    "T".into()
}

/// A job that began to work at the time 0, with an hour for it and two retries.
fn working() -> Job {
    let prompt = FirstPrompt { text: "Go".into(), author: Author::Person, expects_report: false };
    let limits = JobLimits { time_limit_ms: Some(60 * MINUTE), retries: 2 };
    let goal = Goal::Land { home: "H".into(), branch: "main".into() };
    Job { began_at: 0, ..Job::new(goal, Phase::Working { since: Some(0) }, limits, Some(prompt)) }
}

fn offered() -> Job {
    let mut job = working();
    job.offer(false);
    job
}

/// What is due at `now`, for an engine that has been in `state` since the first minute.
fn due_at(job: &Job, state: State, detail: Option<serde_json::Value>, now: i64) -> Option<Due> {
    let engine = EnginePin { command: "engine".into(), protocol: Protocol::Generic, model: None, effort: None };
    let workspace = Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder("/work".into()));
    let task = Task::new(id(), "Title".into(), workspace, engine);
    let phase = if state == State::Dead { RunPhase::Exited } else { RunPhase::Ready };
    let tab = Tab {
        run: Some(Run { phase, prompts_taken: 1, ..Run::sample(Protocol::Generic) }),
        activity: Some(Activity { state, at: MINUTE, source: Signal::Hook, detail }),
        ..Tab::new(task.first_tab())
    };
    due(&task, job, Some(&tab), now)
}

fn notice(status: EntryStatus, offer: u32) -> pb::Notice {
    let (revision, reason, prompt) = (ids::fresh(), "why".into(), Some("Mend it".into()));
    pb::Notice { status: status.into(), offer, revision, reason, prompt, ..Default::default() }
}

#[test]
fn the_end_of_a_turn_counts_once_it_has_settled() {
    assert_eq!(due_at(&working(), State::TurnComplete, None, MINUTE + 1_499), None);
    assert_eq!(due_at(&working(), State::TurnComplete, None, MINUTE + 1_500), Some(Due::Finish));
}

#[test]
fn the_time_limit_ends_an_engine_that_works_or_asks_but_none_that_has_finished() {
    for state in [State::Running, State::PermissionNeeded] {
        assert_eq!(due_at(&working(), state, None, 60 * MINUTE - 1), None);
        assert_eq!(due_at(&working(), state, None, 60 * MINUTE), Some(Due::EndEngine));
    }
    let brief = Job { limits: JobLimits { time_limit_ms: Some(MINUTE + 1), retries: 0 }, ..working() };
    assert_eq!(due_at(&brief, State::TurnComplete, None, MINUTE + 2), None);
    let endless = Job { limits: JobLimits { time_limit_ms: None, retries: 0 }, ..working() };
    assert_eq!(due_at(&endless, State::Running, None, i64::MAX), None);
}

#[test]
fn each_retry_of_a_failed_engine_waits_longer() {
    for (retries_used, pause) in [(0, 10_000), (1, 60_000)] {
        let job = Job { retries_used, ..working() };
        assert_eq!(due_at(&job, State::Error, None, MINUTE + pause - 1), None);
        assert!(matches!(due_at(&job, State::Error, None, MINUTE + pause), Some(Due::Retry(_))));
    }
}

#[test]
fn a_failure_that_no_retry_mends_goes_to_a_person_at_once() {
    for failure in ["auth", "billing"] {
        let due = due_at(&working(), State::Error, Some(json!({"failure": failure})), MINUTE);
        assert!(matches!(due, Some(Due::GiveUp(_))), "{failure}: {due:?}");
    }
}

#[test]
fn retries_run_out_and_a_person_can_ask_for_more() {
    let mut job = working();
    let phases = [(); 3].map(|()| {
        job.retry(&id(), "it has failed".into(), 0);
        job.shown_phase()
    });
    assert_eq!(phases, [JobPhase::Working, JobPhase::Working, JobPhase::Stuck]);
    let why = job.setback().unwrap();
    assert_eq!((why.reason.as_str(), why.next), ("it has failed, in each of 3 tries", command("work-retry", &id())));

    assert!(job.try_again() && job.retries_used == 0 && matches!(job.phase, Phase::Prompting { .. }));
    assert!(!job.try_again());
}

#[test]
fn a_prompt_that_did_not_arrive_is_the_one_that_is_sent_again() {
    let mut job = offered();
    job.hear(&id(), &notice(EntryStatus::SentBack, 1), true);
    job.retry(&id(), "its engine has ended".into(), 0);
    assert!(matches!(job.phase, Phase::Prompting { text, .. } if text == "Mend it"));
}

#[test]
fn a_pull_request_gets_three_tries_for_conflicts_and_any_number_for_being_behind() {
    let mut job = working();
    let mut send_back = |commit: u32, conflict: Option<Vec<String>>| {
        job.phase = Phase::Published { at: 0, commit: commit.to_string(), url: "url".into() };
        job.send_back(&id(), "why".into(), "base", conflict);
        job.shown_phase()
    };

    assert!((0..10).all(|commit| send_back(commit, None) == JobPhase::Working));
    let phases = [10, 11, 12, 12].map(|commit| send_back(commit, Some(vec!["file".into()])));

    // The last is the try that a person has asked for.
    assert_eq!(phases, [JobPhase::Working, JobPhase::Working, JobPhase::Stuck, JobPhase::Working]);
}

#[test]
fn an_agent_is_asked_to_commit_once() {
    let mut job = offered();
    job.hear(&id(), &notice(EntryStatus::Uncommitted, 1), true);
    assert_eq!((job.shown_phase(), job.prompts), (JobPhase::Working, 1));
    job.offer(false);
    job.hear(&id(), &notice(EntryStatus::Uncommitted, 2), true);
    assert_eq!((job.shown_phase(), job.prompts), (JobPhase::Stuck, 1));
}

#[test]
fn a_notice_that_is_repeated_or_outdated_prompts_nobody() {
    let (mut job, sent_back) = (offered(), notice(EntryStatus::SentBack, 1));
    job.hear(&id(), &sent_back, true);
    job.hear(&id(), &sent_back, true);
    job.offer(false);
    job.hear(&id(), &notice(EntryStatus::SentBack, 1), true);
    assert_eq!((job.shown_phase(), job.prompts), (JobPhase::Landing, 1));
}

#[test]
fn a_task_without_an_agent_is_sent_back_to_a_person() {
    let mut job = offered();
    job.hear(&id(), &notice(EntryStatus::SentBack, 1), false);
    assert_eq!(job.setback().unwrap().reason, "why, and it has no agent to mend that");
}
