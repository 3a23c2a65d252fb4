//! Fires each routine when it is due.

use rove_proto::pb::{RunStatus, RunTrigger};

use super::schedule::Schedule;
use super::{Routines, clock, firing, prompting};
use crate::features::prelude::*;
use crate::model::RoutineRun;
use crate::model::supervision::Blocker;

/// A burst of changes causes only one check.
const DEBOUNCE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// A run that fired more than this long before its scheduled time does not count for that time.
const EARLIEST_RUN_MS: i64 = 24 * 60 * 60_000;

/// Starts the scheduler, and stops the engines of earlier runs once they are idle.
pub(crate) fn start(routines: &'static Routines) {
    let core = routines.core;
    for task in core.store.tasks().iter().filter(|task| task.routine.is_some()) {
        prompting::stop_later(core, task.first_tab());
    }
    rove_runtime::background::spawn("routines", move || keep_schedules(routines));
}

/// While no routine is enabled, this sleeps until the store changes.
async fn keep_schedules(routines: &'static Routines) {
    let core = routines.core;
    let mut changes = core.store.changes();
    // Each routine's next run, and the time at which that was last found to be right.
    let mut checked = HashMap::new();
    loop {
        changes.mark_unchanged();
        let all = core.store.routines();
        let mut pause = Duration::MAX;
        if let Some(next) = all.iter().filter_map(|routine| routine.next_run_at).min() {
            let now = clock::now(&core.home).await;
            pause = clock::pause_until(&core.home, next).await;
            let earlier = std::mem::take(&mut checked);
            for routine in all {
                let Some(at) = routine.next_run_at else { continue };
                let outcome = if at <= now {
                    claim(routines, routine.clone(), now).await
                } else if earlier.get(&routine.id).is_some_and(|(same, then)| *same == at && *then <= now) {
                    Ok(())
                } else {
                    reschedule(core, routine.clone(), now).await
                };
                match outcome {
                    Ok(()) => drop(checked.insert(routine.id.clone(), (at, now))),
                    Err(cause) => {
                        tracing::warn!(routine = %routine.id, "cannot keep its schedule: {cause}");
                        pause = RETRY_PAUSE;
                    }
                }
            }
        }
        let _ = timeout(pause, changes.changed()).await;
        sleep(DEBOUNCE).await;
    }
}

/// Corrects the next run if it no longer fits the schedule, as when the clock has been set back.
async fn reschedule(core: &Core, seen: Arc<Routine>, now: i64) -> Result<()> {
    let next_of = |routine: Arc<Routine>| blocking(move || Ok(Schedule::of(&routine)?.after(now)));
    if next_of(seen.clone()).await? == seen.next_run_at {
        return Ok(());
    }
    let runs = core.store.runs(&seen.id).await?.into_iter();
    let fired = runs.filter(|run| run.trigger == RunTrigger::Scheduled && run.status != RunStatus::SkippedMissed);
    let fired_early: Vec<_> =
        fired.map(|run| run.scheduled_for).filter(|at| (now..now + EARLIEST_RUN_MS).contains(at)).collect();
    let next = next_of(Arc::new(Routine { fired_early: fired_early.clone(), ..Routine::clone(&seen) })).await?;
    let correct = move |tx: &mut Tx<'_>| match tx.routine(&seen.id) {
        Ok(routine) if (routine.revision, routine.next_run_at) == (seen.revision, seen.next_run_at) => {
            tx.put_routine(Routine { next_run_at: next, fired_early, ..routine })
        }
        _ => Ok(()),
    };
    core.store.write(correct).await
}

async fn claim(routines: &'static Routines, seen: Arc<Routine>, now: i64) -> Result<()> {
    let core = routines.core;
    let (first, timed) = (seen.next_run_at.unwrap_or(now), seen.clone());
    let due = Arc::new(blocking(move || Ok(Schedule::of(&timed)?.due(first, now, timed.grace_minutes))).await?);
    let claim = move |tx: &mut Tx<'_>| {
        let mut runs = Vec::new();
        let Ok(mut routine) = tx.routine(&seen.id) else { return Ok(runs) };
        if (routine.revision, routine.next_run_at) != (seen.revision, seen.next_run_at) {
            return Ok(runs);
        }
        if due.missed > 0 {
            let run = routine.begin(RunTrigger::Scheduled, first, now);
            runs.push(RoutineRun { status: RunStatus::SkippedMissed, missed: due.missed, ..run });
        }
        if let Some(occurrence) = due.fires {
            let mut run = routine.begin(RunTrigger::Scheduled, occurrence, now);
            if tx.pending_runs(&routine.id)? > 0 {
                run.blocked = Some(Blocker::Busy.verdict(Some("its last run is still under way".into())));
                run.status = RunStatus::SkippedBlocked;
            }
            runs.push(run);
        }
        tx.put_routine(Routine { next_run_at: due.next, ..routine })?;
        runs.iter().try_for_each(|run| tx.put_run(run)).map(|()| runs)
    };
    for run in core.store.write(claim).await? {
        match run.status {
            RunStatus::Pending => drop(tokio::spawn(firing::fire(routines, run))),
            _ => firing::tell_plugins(core, &run),
        }
    }
    Ok(())
}
