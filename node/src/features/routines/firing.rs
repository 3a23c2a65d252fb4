//! Carries out one run of a routine, and stores how it ended.

use rove_os::command::{self, CommandExit};
use rove_proto::pb::{RunStatus, RunTrigger, TurnOutcome};

use super::prompting::{self, PromptState};
use super::{Routines, notices, put_run, save_run};
use crate::features::prelude::*;
use crate::model::RoutineRun;

const PRECHECK_BYTES: usize = 4_000;
const RESPONSE_BYTES: usize = 32_000;

/// Runs of one routine happen one at a time. Returns the ended run.
pub(crate) async fn fire(routines: &'static Routines, mut run: RoutineRun) -> RoutineRun {
    let core = routines.core;
    fail_point!("routine.claimed");
    let _turn = routines.run_locks.lock(&run.routine).await;
    let mut outcome = attempt(core, &mut run).await;
    // Editing the routine does not cancel a webhook's run, which starts again with the new settings.
    while run.event.is_some()
        && run.script.is_none()
        && outcome == Ok(RunStatus::SkippedCancelled)
        && core.store.routine(run.routine.as_str()).is_ok_and(|routine| routine.next_run_at.is_some())
    {
        outcome = attempt(core, &mut run).await;
    }
    run.status = outcome.unwrap_or_else(|cause| {
        run.error = Some(cause.message.clone());
        match cause.code() {
            Code::RoutineNotFound => RunStatus::SkippedCancelled,
            Code::NotARepo | Code::RepoUnresolvable | Code::BadRef | Code::UnbornBase => RunStatus::SkippedUnavailable,
            _ => RunStatus::DispatchFailed,
        }
    });
    fail_point!("routine.fired");
    conclude(core, run).await
}

/// Ends a run that the previous node left pending. Only a webhook's run that had done nothing is started again.
pub(super) async fn recover(routines: &'static Routines, run: RoutineRun) {
    let core = routines.core;
    let unmade = Some("the node stopped before the run was made");
    let prompt = prompting::prompt_state(core, &run).await;
    let (status, error) = if prompt == PromptState::Sent || run.has_queued {
        (RunStatus::Dispatched, None)
    } else if prompt == PromptState::Unknown {
        (RunStatus::DispatchFailed, Some("the node stopped as it pasted the prompt, which may have arrived"))
    } else if run.script.is_some() {
        (RunStatus::DispatchFailed, Some("the node stopped while the script ran"))
    } else if run.event.is_some() {
        return drop(fire(routines, RoutineRun { delivery: None, ..run }).await);
    } else if run.trigger == RunTrigger::Scheduled {
        (RunStatus::SkippedMissed, unmade)
    } else {
        (RunStatus::SkippedCancelled, unmade)
    };
    conclude(core, RoutineRun { status, error: error.map(String::from), ..run }).await;
}

async fn attempt(core: &'static Core, run: &mut RoutineRun) -> Result<RunStatus> {
    let routine = core.store.routine(run.routine.as_str())?;
    let is_manual = run.trigger == RunTrigger::Manual;
    if !is_manual && routine.next_run_at.is_none() {
        return Ok(RunStatus::SkippedCancelled);
    }
    let folder = folder(core, &routine).await?;
    if let Some(precheck) = routine.precheck.as_ref().filter(|_| !is_manual) {
        let ended = tokio::select! {
            ended = execute(core, run, precheck, &folder, PRECHECK_BYTES) => ended?,
            () = until(core, &routine, |now| now.revision != routine.revision) => return Ok(RunStatus::SkippedCancelled),
        };
        run.precheck = Some(pb::CommandResult { output: Some(ended.output.clone()), ..result(&ended) });
        if !ended.succeeded() {
            return Ok(RunStatus::SkippedPrecheck);
        }
    }
    if routine.queues || routine.lands.is_some() {
        return super::queueing::queue_task(core, &routine, &folder, run).await;
    }
    let Some(script) = &routine.script else { return prompting::prompt(core, &routine, &folder, run).await };

    run.script = Some(pb::CommandResult::default());
    save_run(core, run).await?;
    let ended = tokio::select! {
        ended = execute(core, run, script, &folder, RESPONSE_BYTES) => ended?,
        () = until(core, &routine, |_| false) => return Ok(RunStatus::SkippedCancelled),
    };
    let outcome = if ended.succeeded() { TurnOutcome::Done } else { TurnOutcome::Failed }.into();
    let text = Some(ended.output.trim_end().to_owned()).filter(|text| !text.is_empty());
    let text = text.or_else(|| (!ended.succeeded()).then(|| format!("The script {}.", ended.describe_exit())));
    run.response = text.map(|text| pb::RunResponse { text, at: time::iso(time::now()), outcome, ..Default::default() });
    run.script = Some(result(&ended));
    if ended.succeeded() {
        Ok(RunStatus::Dispatched)
    } else {
        Err(Error::internal(format!("the script {}", ended.describe_exit())))
    }
}

/// The folder in which the routine's commands run.
async fn folder(core: &Core, routine: &Routine) -> Result<PathBuf> {
    let Some(repo) = &routine.repo else {
        let own = core.home.state("routines").join(routine.id.as_str());
        let made = async { tokio::fs::create_dir_all(&own).await.and(tokio::fs::canonicalize(&own).await) };
        return made.await.describe(format_args!("make {}", own.display()));
    };
    let gone = |cause| Error::new(Code::RepoUnresolvable, format!("cannot open {}: {cause}", repo.display()));
    tokio::fs::metadata(repo).await.map(|_| repo.clone()).map_err(gone)
}

/// Returns once the routine has been deleted, or passes `test`.
async fn until(core: &Core, routine: &Routine, test: impl Fn(&Arc<Routine>) -> bool) {
    let has_come = |_: &()| core.store.routine(routine.id.as_str()).ok().is_none_or(|now| test(&now));
    let _ = core.store.changes().wait_for(has_come).await;
}

async fn execute(
    core: &Core,
    run: &RoutineRun,
    command: &pb::RoutineCommand,
    folder: &Path,
    kept_bytes: usize,
) -> Result<CommandExit> {
    let mut environment = session::unattended_environment(core).await;
    environment = environment.with("ROVE_ROUTINE_ID", run.routine.as_str()).with("ROVE_RUN_ID", run.id.as_str());
    if let Some(event) = &run.event {
        environment = environment.with("ROVE_WEBHOOK_EVENT", &event.name).with("ROVE_WEBHOOK_ACTION", &event.action);
    }
    let line = &command.command;
    let limit = Duration::from_secs(command.timeout_seconds.into());
    command::run(&command::shell(line), folder, &environment, limit, kept_bytes).await.describe("run /bin/sh")
}

fn result(ended: &CommandExit) -> pb::CommandResult {
    pb::CommandResult {
        exit_code: ended.status.and_then(|status| status.code()),
        timed_out: ended.status.is_none(),
        duration_ms: ended.took.as_millis() as u64,
        output: None,
    }
}

async fn conclude(core: &'static Core, run: RoutineRun) -> RoutineRun {
    tracing::info!(routine = %run.routine, run = run.number, error = run.error, "{}", run.status.name());
    let ended = run.clone();
    let write = move |tx: &mut Tx<'_>| put_run(tx, ended).and_then(|run| notices::note_status(tx, &run).map(|()| run));
    // The write fails if the routine has been deleted meanwhile.
    let Ok(run) = core.store.write(write).await else { return run };
    tell_plugins(core, &run);
    if run.script.is_some() {
        notices::announce_response(core, &run).await;
    }
    run
}

pub(super) fn tell_plugins(core: &Core, run: &RoutineRun) {
    let event = match run.status {
        RunStatus::Dispatched | RunStatus::Revived => "automation.dispatched",
        RunStatus::DispatchFailed | RunStatus::SkippedUnavailable => "automation.failed",
        _ => "automation.skipped",
    };
    let detail = json!({"automationId": run.routine, "runId": run.id, "status": run.status, "error": run.error});
    core.store.announce(event, run.tab.as_ref().map(|tab| &tab.task), detail);
}
