//! Checks that a task is at rest. Anything that would end an engine or remove its folder unasked checks here first.

use rove_proto::pb::Stage;

use super::target::PasteTarget;
use crate::model::job::Job;
use crate::model::supervision::{Busy, Obstacle};
use crate::tasks::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Made once, since it is compared for every task of the store.
static FIRST_TAB: LazyLock<TabId> = LazyLock::new(TabId::first);

/// What a caller counts as being at rest.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RestCheck<'a> {
    /// No person asked for this just now, so a draft, an open shell and a silent engine count as work too.
    pub unattended: bool,
    /// The calling tab, which is ignored because its turn is this call.
    pub caller: Option<&'a TabKey>,
    /// How long to wait for the tasks to come to rest.
    pub timeout: Duration,
}

enum BusyWith {
    Signalled(Busy),
    /// Completes a sentence that begins with "the task T".
    Other(&'static str),
}

/// Fails with `TASK_BUSY` unless all of `tasks` are at rest, or come to rest in time.
pub(crate) async fn require(core: &Core, tasks: &[TaskId], rest: RestCheck<'_>) -> Result<()> {
    for task in tasks.iter().filter_map(|id| core.store.task(id.as_str()).ok()) {
        crate::tasks::original::refuse_if_running(core, &task).await?;
    }
    let deadline = tokio::time::Instant::now() + rest.timeout;
    while let Some((id, work)) = first_at_work(core, tasks, rest).await? {
        let is_overdue = tokio::time::Instant::now() >= deadline;
        let why = match work {
            // This state ends by itself soon, and an engine that never signals must not cause a refusal.
            BusyWith::Signalled(Busy::PromptedSilently) if !rest.unattended => None,
            BusyWith::Signalled(busy) => Some(busy.to_string()),
            BusyWith::Other(why) => Some(why.to_owned()),
        };
        if let Some(why) = why.filter(|_| is_overdue) {
            return Err(Error::new(Code::TaskBusy, format!("the task {id} {why}")).task(&id));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// The check before a cleanup that no person has asked for.
pub(crate) async fn require_unused(core: &Core, task: &TaskId) -> Result<()> {
    require(core, std::slice::from_ref(task), RestCheck { unattended: true, ..RestCheck::default() }).await
}

/// Describes any typed text or stored prompt that would be lost if the engine were ended.
pub(crate) async fn unsent_text(core: &Core, key: &TabKey) -> Result<Option<&'static str>> {
    if core.store.held_count(key).await? > 0 {
        return Ok(Some("a prompt is still waiting for its engine"));
    }
    let has_draft = match PasteTarget::find(core, key).await {
        Err(gone) if gone.code() == Code::EngineNotRunning => false,
        target => target?.has_typed_text(),
    };
    Ok(has_draft.then_some("a person has typed something in its engine, and has not sent it"))
}

/// Whether the engine can be ended unasked. The tab's other panes do not count.
pub(super) async fn is_engine_unused(core: &Core, tab: &Tab) -> Result<bool> {
    let session = core.host.session(&tab.key).await?.filter(|info| info.stage() != Stage::Ended);
    Ok(busy_with(core, tab, session.as_ref(), true).await?.is_none())
}

/// What a live engine's signals say about its rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    AtWork,
    /// It does nothing, and has to stay awake all the same.
    Wakeful,
    /// It can be put to sleep, if [`may_sleep`] agrees and nobody is attached.
    Sleepy {
        since: i64,
    },
}

pub(super) fn has_stored_prompts(task: &Task) -> bool {
    !task.supervision.queued.is_empty() || task.supervision.unsent.holds_for(&FIRST_TAB)
}

pub(super) fn by_signals(task: &Task, tab: &Tab, now: i64) -> Rest {
    // An engine that has never given a signal may be at work.
    let Some((run, activity)) = tab.run.as_ref().zip(tab.activity.as_ref()) else { return Rest::AtWork };
    let has_finished = matches!(activity.state, State::Idle | State::TurnComplete);
    if run.phase != RunPhase::Ready || Busy::of(tab, now).is_some() || has_finished && has_stored_prompts(task) {
        return Rest::AtWork;
    }
    let is_leaving = task.is_being_deleted() || task.move_history.moving.is_some();
    if has_finished && ever_sleeps(task, tab) && task.supervision.quota_resume.is_none() && !is_leaving {
        Rest::Sleepy { since: activity.at.max(run.started_at) }
    } else {
        Rest::Wakeful
    }
}

/// A delegation starts and ends its own engine.
fn ever_sleeps(task: &Task, tab: &Tab) -> bool {
    let is_delegated = task.workspace.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_delegated);
    !is_delegated && (resumes(tab) || has_ended_its_job(task))
}

pub(super) fn resumes(tab: &Tab) -> bool {
    tab.run.as_ref().is_some_and(|run| run.can_resume)
}

/// Such an engine gives up a slot that is wanted even if it cannot resume, or a few stuck tasks would stop a backlog.
fn has_ended_its_job(task: &Task) -> bool {
    let has_ended = |job: &Job| matches!(job.shown_phase(), pb::JobPhase::Stuck | pb::JobPhase::Finished);
    task.job.as_ref().is_some_and(|job| job.first_prompt.is_some() && has_ended(job))
}

/// The dispatcher of a live worker that never gives up its slot. Under a limit on engines, that dispatcher might find
/// no slot to wake in, and so never get the worker's messages.
pub(super) fn keeps_awake<'a>(worker: &'a Task, tab: &Tab) -> Option<&'a TaskId> {
    worker.dispatcher.as_ref().filter(|_| !ever_sleeps(worker, tab)).map(|address| &address.tab.task)
}

/// Whether the tab's next start would go on with its conversation.
pub(super) async fn can_resume(tab: &Tab) -> bool {
    let transcript = tab.conversation.as_ref().and_then(|conversation| conversation.transcript.as_ref());
    match transcript.filter(|_| tab.run.as_ref().is_some_and(|run| run.can_resume)) {
        Some(file) => tokio::fs::metadata(file).await.is_ok_and(|file| file.is_file()),
        None => false,
    }
}

/// Whether ending the engine would lose nothing: no conversation that is still needed, no draft, and no process that it
/// or the init script has left running.
pub(super) async fn may_sleep(core: &Core, key: &TabKey) -> Result<bool> {
    let Some(tab) = core.store.tab(key) else { return Ok(false) };
    let is_spare = !resumes(&tab) && core.store.task(key.task.as_str()).is_ok_and(|task| has_ended_its_job(&task));
    Ok((is_spare || can_resume(&tab).await)
        && core.host.session(key).await?.is_some_and(|info| info.stage() == Stage::Engine)
        && is_engine_unused(core, &tab).await?
        && core.host.strays(key).await? == 0)
}

async fn first_at_work(core: &Core, tasks: &[TaskId], rest: RestCheck<'_>) -> Result<Option<(TaskId, BusyWith)>> {
    let sessions = core.host.inventory(tasks).await?;
    for tab in tasks.iter().flat_map(|id| core.store.tabs(id)).collect::<Vec<_>>() {
        if rest.caller == Some(&tab.key) {
            continue;
        }
        let open = sessions.get(&tab.key.session()).filter(|info| info.stage() != Stage::Ended);
        let has_shell = open.is_some() && (tab.kind != TabKind::Engine || tab.split.view().is_some());
        let shell = (rest.unattended && has_shell).then_some(BusyWith::Other("has a shell or an editor open"));
        if let Some(work) = busy_with(core, &tab, open, rest.unattended).await?.or(shell) {
            return Ok(Some((tab.key.task, work)));
        }
    }
    Ok(None)
}

async fn busy_with(
    core: &Core,
    tab: &Tab,
    open: Option<&pb::SessionInfo>,
    unattended: bool,
) -> Result<Option<BusyWith>> {
    // The stored prompts are counted first, since a prompt is released only after the tab is marked as prompted.
    let has_prompts = tab.has_engine() && core.store.held_count(&tab.key).await? > 0;
    let tab = &core.store.tab(&tab.key).unwrap_or_else(|| tab.clone());
    if open.is_some_and(|info| info.stage() == Stage::Init) {
        return Ok(Some(BusyWith::Other("is running its init script")));
    }
    if let Some(busy) = Busy::of(tab, time::now()) {
        return Ok(Some(BusyWith::Signalled(busy)));
    }
    // A menu for which there is no signal was opened by a person.
    let has_had_keys = open.and_then(|info| info.typing).is_some_and(|typing| typing.keys > 0);
    if open.is_none() || !(has_prompts || has_had_keys || unattended) {
        return Ok(None);
    }
    let obstacle = match PasteTarget::find(core, &tab.key).await {
        Err(gone) if gone.code() == Code::EngineNotRunning => {
            open.and_then(|info| info.typing?.draft).map(|_| Obstacle::Draft)
        }
        target => target?.obstacle(false),
    };
    let has_failed = matches!(tab.state(), Some(State::Error | State::RateLimited));
    let is_silent = tab.state().is_none() && tab.kind == TabKind::Engine && tab.has_engine();
    let why = match obstacle {
        Some(Obstacle::Draft) if unattended => "has a person typing in it",
        Some(Obstacle::Dialog) if unattended || has_had_keys => "shows a menu",
        // After a failure, stored prompts wait for a person and not for the engine.
        None if has_prompts && !has_failed => "has a prompt that is about to go in",
        _ if unattended && is_silent => "has an engine that has not said whether it is at work",
        _ => return Ok(None),
    };
    Ok(Some(BusyWith::Other(why)))
}
