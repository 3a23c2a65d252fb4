//! Sees the jobs of this machine's tasks through: it prompts, retries and ends their agents, and offers their commits.

pub(crate) mod notices;
pub(crate) mod publishing;

use rove_runtime::background;

use crate::features::prelude::*;
use crate::model::Prompt;
use crate::model::job::due::{Due, due};
use crate::model::job::{Goal, Job, Phase};
use crate::tasks::session::rest::{self, RestCheck};

/// Deadlines, free slots and the end of a draft raise no event.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const DEBOUNCE: Duration = Duration::from_millis(10);
const RETRY_PAUSE_MS: i64 = 2_000;

/// Runs for as long as the node does. With no job under way, it sleeps until the store changes.
pub(crate) async fn supervise(core: &'static Core) {
    let mut changes = core.store.changes();
    loop {
        changes.mark_unchanged();
        let has_started = |task: &&Arc<Task>| {
            task.job.as_ref().is_some_and(|job| job.shown_phase().has_started() && !job.shown_phase().is_over())
        };
        let tasks: Vec<_> = core.store.read(|cache| cache.tasks().filter(has_started).cloned().collect());
        for id in tasks.iter().filter(|task| what_is_due(core, task).is_some()).map(|task| task.id.clone()) {
            background::spawn_one("job", id.to_string(), move || attend(core, id.clone()));
        }
        let is_timed = |job: &Job| {
            matches!(job.phase, Phase::Working { .. } | Phase::Prompting { .. } | Phase::Unpublished { .. })
        };
        let has_timers = tasks.iter().any(|task| task.job.as_ref().is_some_and(is_timed));
        let _ = timeout(if has_timers { POLL_INTERVAL } else { Duration::MAX }, changes.changed()).await;
        sleep(DEBOUNCE).await;
    }
}

fn what_is_due(core: &Core, task: &Task) -> Option<Due> {
    let is_left_alone = task.deletion.is_some() || task.move_history.moving.is_some();
    let job = task.job.as_ref().filter(|_| !is_left_alone)?;
    due(task, job, core.store.tab(&task.first_tab()).as_ref(), time::now())
}

async fn attend(core: &'static Core, id: TaskId) {
    // Whoever has the lock may be starting the engine, or landing the task.
    drop(core.locks.tasks.lock(&id).await);
    let Ok(task) = core.store.task(id.as_str()) else { return };
    let Some(due) = what_is_due(core, &task) else { return };
    if let Err(cause) = act(core, &task, due).await {
        tracing::debug!(task = %id, "its job has to wait: {cause}");
        sleep(POLL_INTERVAL).await;
    }
}

/// Changes the job, unless something else has since `seen` was read.
pub(super) async fn change(
    core: &Core,
    seen: &Task,
    change: impl FnOnce(&mut Job, &TaskId) + Clone + Send + 'static,
) -> Result<()> {
    let (id, job) = (seen.id.clone(), seen.job.clone());
    let write = move |tx: &mut Tx<'_>| {
        if tx.task(&id)?.job != job {
            return Ok(());
        }
        tx.update_task(&id, |task| task.job.as_mut().map_or((), |job| change(job, &id))).map(drop)
    };
    core.store.write(write).await
}

async fn act(core: &'static Core, task: &Task, due: Due) -> Result<()> {
    let Some(job) = &task.job else { return Ok(()) };
    if due != Due::SendPrompt && due != Due::Finish {
        tracing::info!(task = %task.id, "job: {due:?}");
    }
    match due {
        Due::NoteLanded => change(core, task, |job, _| job.phase = Phase::Landed).await,
        Due::Resume => change(core, task, |job, _| job.resume(time::now())).await,
        Due::StopClock => change(core, task, |job, _| job.phase = Phase::Working { since: None }).await,
        Due::StartClock => change(core, task, |job, _| job.phase = Phase::Working { since: Some(time::now()) }).await,
        Due::StartEngine => change(core, task, |job, _| job.start_late()).await,
        Due::Retry(why) => change(core, task, |job, id| job.retry(id, why, 0)).await,
        Due::GiveUp(why) => change(core, task, |job, id| job.give_up(id, why, true)).await,
        Due::GiveUpOnPull(why) => change(core, task, |job, id| job.give_up(id, why, false)).await,
        Due::SendPrompt => send_prompt(core, task, job).await,
        Due::EndEngine => end_engine(core, task, job).await,
        Due::Finish => finish(core, task, job).await,
        Due::PublishAgain => publishing::publish(core, task, job).await,
        Due::SendBack => publishing::send_back(core, task, job).await,
        Due::NoteMerged => publishing::note_merged(core, task, job).await,
    }
}

async fn send_prompt(core: &'static Core, task: &Task, job: &Job) -> Result<()> {
    let Phase::Prompting { text, .. } = &job.phase else { return Ok(()) };
    let id = format!("job/{}/{}/{}", task.id, job.began_at, job.prompts);
    let first = job.first_prompt.as_ref();
    let wrap = |text| Prompt::plain(&id, text).sent_to(task, first.is_some_and(|first| first.expects_report));
    // A conversation that cannot be resumed has to be told what the task is.
    let (prompt, whole) = match (task.first_prompt().or(task.prompt.as_deref()), first) {
        (_, Some(first)) if task.prompt.is_none() && core.store.tab(&task.first_tab()).is_none() => {
            let prompt = wrap(first.text.clone()).by(first.author);
            (prompt.clone(), prompt)
        }
        (Some(original), _) => (wrap(text.clone()), wrap(format!("{original}\n\n{text}"))),
        (None, _) => (wrap(text.clone()), wrap(text.clone())),
    };
    let since = time::now();
    match session::room::prompt_or_wake(core, &task.id, prompt, whole).await {
        Ok(()) => {
            fail_point!("job.prompted");
            if let Some(text) = task.first_prompt().filter(|_| task.prompt.is_none()).map(str::to_owned) {
                core.store.update_task(&task.id, |task| task.prompt = Some(text)).await?;
            }
            change(core, task, move |job, _| job.phase = Phase::Working { since: Some(since) }).await
        }
        Err(full) if full.code() == Code::EngineLimit => {
            let mut phase = job.phase.clone();
            if let Phase::Prompting { lacks_room, .. } = &mut phase {
                *lacks_room = Some(full.message.clone());
            }
            if phase != job.phase {
                change(core, task, |job, _| job.phase = phase).await?;
            }
            Err(full)
        }
        Err(passing) if matches!(passing.code(), Code::EngineProbeFailed | Code::TaskMoving) => Err(passing),
        Err(cause) => {
            let why = format!("its engine cannot be prompted: {cause}");
            change(core, task, move |job, id| job.retry(id, why, time::now() + RETRY_PAUSE_MS)).await
        }
    }
}

/// The worktree and the conversation stay.
async fn end_engine(core: &Core, task: &Task, job: &Job) -> Result<()> {
    let _lock = tasks::lock(core, task.id.as_str()).await?;
    let limit = jiff::SignedDuration::from_millis(job.limits.time_limit_ms.unwrap_or_default());
    // The engine is ended first, so that a crash cannot leave it running in a job that has given up.
    core.host.hang_up(&[task.first_tab()]).await?;
    let why = format!("its engine was ended at the time limit of {limit:#}");
    change(core, task, |job, id| job.give_up(id, why, true)).await
}

async fn finish(core: &'static Core, task: &Task, job: &Job) -> Result<()> {
    rest::require(core, std::slice::from_ref(&task.id), RestCheck::default()).await?;
    // The landing queue looks at the files itself, wherever they are.
    if matches!(job.goal, Goal::Land { .. }) {
        return change(core, task, |job, _| job.offer(false)).await;
    }
    let git = core.git(&[]).await;
    if let Some(folder) = task.folder().filter(|_| task.has_base())
        && worktree::changes(&git, folder).await.is_some_and(|changes| changes != pb::Changes::default())
    {
        return change(core, task, |job, id| job.note_uncommitted(id)).await;
    }
    match job.goal {
        Goal::Publish { .. } => publishing::publish(core, task, job).await,
        _ => change(core, task, |job, _| job.phase = Phase::Finished { reason: None }).await,
    }
}
