//! Sends a routine's prompt to an engine: in a new task, in the routine's persistent task, or in its target tab.

use prost::Message;
use rove_git::worktree::{Checkout, ReserveRequest};
use rove_proto::pb::{RunStatus, RunTrigger};
use sha2::{Digest, Sha256};

use super::{old_tasks, save_run};
use crate::features::prelude::*;
use crate::model::supervision::{Blocker, DeliverySource, PromptScope};
use crate::model::{BriefedConversation, Prompt, PromptWrapper, RoutineRun, Workspace};
use crate::store::Request;
use crate::tasks::create::{self, AddMode, AddPlan, AddWork, Attempt};
use crate::tasks::session::WhenBlocked;
use crate::tasks::session::rest::{self, RestCheck};
use crate::tasks::{requests, view, worktree_root};

/// Time for an engine to finish writing its transcript.
const STOP_DELAY: Duration = Duration::from_secs(2);
const BUSY_PAUSE: Duration = Duration::from_millis(250);
const NAMING_TIMEOUT: Duration = Duration::from_secs(5);
const UNCHANGED: &str = "Your instructions have not changed since the last run. Carry them out again.";

pub(super) async fn prompt(
    core: &'static Core,
    routine: &Routine,
    folder: &Path,
    run: &mut RoutineRun,
) -> Result<RunStatus> {
    let kept = routine.session_task.as_ref().and_then(|id| core.store.task(id.as_str()).ok());
    let (task, scope) = match (&routine.target, kept.filter(|task| !task.is_being_deleted())) {
        (Some(key), _) => (tasks::find(core, key.task.as_str())?, PromptScope::Tab(key.tab.clone())),
        (None, Some(task)) => (task, PromptScope::WholeTask),
        (None, None) => (new_task(core, routine, folder, run).await?, PromptScope::NewTab),
    };
    let key = routine.target.clone().unwrap_or_else(|| task.first_tab());
    run.tab = Some(key.clone());
    // A webhook's event comes only once, and a new conversation would end the running turn, so both wait.
    let waits = run.trigger == RunTrigger::Webhook || run.trigger == RunTrigger::Manual && routine.renews_conversation;
    let ends_engine = routine.renews_conversation && scope == PromptScope::WholeTask;
    let mut claim = claim_task(core, &task, &scope, ends_engine).await?;
    while waits && claim.as_ref().is_err_and(|verdict| Blocker::Busy.explains(verdict)) {
        sleep(BUSY_PAUSE).await;
        if core.store.routine(routine.id.as_str())?.revision != routine.revision {
            return Ok(RunStatus::SkippedCancelled);
        }
        claim = claim_task(core, &*tasks::find(core, task.id.as_str())?, &scope, ends_engine).await?;
    }
    let _claim = match claim {
        Err(verdict) if run.trigger != RunTrigger::Manual => {
            let needs_a_person = Blocker::EngineDead.explains(&verdict) || Blocker::EngineError.explains(&verdict);
            run.error = needs_a_person.then(|| format!("{}: {}", verdict.reason(), verdict.detail()));
            run.blocked = Some(verdict);
            return Ok(if needs_a_person { RunStatus::DispatchFailed } else { RunStatus::SkippedBlocked });
        }
        claim => claim.ok(),
    };

    run.delivery = compose(routine, run, "").delivery_id(&key.task);
    save_run(core, run).await?;
    let text = routine.prompt.as_deref().unwrap_or_default();
    let sent = match routine.target {
        Some(_) => session::deliver(core, &key, compose(routine, run, text), WhenBlocked::Refuse).await.map(|_| false),
        None => prompt_own_task(core, routine, &task.id, run).await,
    };
    if sent.as_ref().is_err_and(|error| !error.is_in_doubt()) && prompt_state(core, run).await == PromptState::NotSent {
        run.delivery = None;
    }
    Ok(if sent? { RunStatus::Revived } else { RunStatus::Dispatched })
}

/// Claims the task, or says why it cannot take a prompt now. An idle engine may still have a job running.
async fn claim_task(
    core: &'static Core,
    task: &Task,
    scope: &PromptScope,
    ends_engine: bool,
) -> Result<Result<impl Send + use<>, pb::Runnability>> {
    let claim = session::claim(core, task, scope);
    if claim.is_err() || !ends_engine {
        return Ok(claim);
    }
    match rest::require(core, std::slice::from_ref(&task.id), RestCheck::default()).await {
        Err(busy) if busy.code() == Code::TaskBusy => Ok(Err(Blocker::Busy.verdict(Some(busy.message.clone())))),
        outcome => outcome.map(|()| claim),
    }
}

fn compose(routine: &Routine, run: &RoutineRun, text: &str) -> Prompt {
    let delivery = run.delivery.as_ref().map_or("", |id| id.as_str());
    let event = run.event.as_ref().map(|event| format!("{}\n\n", event.line)).unwrap_or_default();
    let text = format!(
        "[ROVE ROUTINE] {:?} run #{} — when done, report with: rove api report --delivery {delivery} \
         --outcome done|partial|blocked|failed --summary … [--evidence …]… [--next …] \
         (only if something happened or you are blocked)\n\n{event}{text}",
        routine.name, run.number
    );
    let wrapper = PromptWrapper { carries_answers: true, report_request: Some(DeliverySource::Routine) };
    Prompt { cover: wrapper, ..Prompt::plain(prompt_id(run), text) }
}

#[derive(PartialEq)]
pub(super) enum PromptState {
    NotSent,
    /// The engine has the prompt, or the prompt is held until the engine can take it.
    Sent,
    /// A paste was begun, or the state cannot be read.
    Unknown,
}

pub(super) async fn prompt_state(core: &Core, run: &RoutineRun) -> PromptState {
    let (Some(key), Some(delivery)) = (&run.tab, &run.delivery) else { return PromptState::NotSent };
    let id = prompt_id(run);
    let Ok(is_held) = core.store.is_held(id.clone()).await else { return PromptState::Unknown };
    if is_held {
        return PromptState::Sent;
    }
    if core.store.tab(key).and_then(|tab| tab.run).is_some_and(|started| started.generation == id) {
        return match core.host.session(key).await {
            Ok(Some(session)) if session.generation == id => PromptState::Sent,
            Ok(_) => PromptState::NotSent,
            Err(_) => PromptState::Unknown,
        };
    }
    match core.store.task(key.task.as_str()) {
        Ok(task) if task.supervision.deliveries.get(delivery.as_str()).is_none() => PromptState::NotSent,
        _ => PromptState::Unknown,
    }
}

fn prompt_id(run: &RoutineRun) -> String {
    format!("routine/{}", run.id)
}

/// Returns whether an engine that had been stopped was started again.
async fn prompt_own_task(core: &'static Core, routine: &Routine, id: &TaskId, run: &RoutineRun) -> Result<bool> {
    let text = routine.prompt.as_deref().unwrap_or_default();
    let (task, lock) = tasks::lock(core, id.as_str()).await?;
    let key = task.first_tab();
    let digest = hex::encode(Sha256::digest(text));
    let tab = core.store.tab(&key).filter(Tab::is_listed);
    let is_live = tab.as_ref().and_then(|tab| tab.run.as_ref()).is_some_and(|run| run.phase < RunPhase::Exited);

    let resumes = !routine.renews_conversation && (is_live || is_resumable(tab.as_ref()).await);
    let briefing =
        |tab: &Tab| Some(BriefedConversation { conversation: conversation_of(tab)?, prompt: digest.clone() });
    let is_briefed = resumes && routine.briefing.is_some() && routine.briefing == tab.as_ref().and_then(briefing);
    let prompt = compose(routine, run, if is_briefed { UNCHANGED } else { text });
    if is_live && resumes {
        drop(lock);
        session::deliver(core, &key, prompt, WhenBlocked::Refuse).await?;
    } else {
        if tab.is_some() {
            session::stop(core, &key).await?;
        }
        let caller = pb::Caller::default();
        let task = workspace::ensure(core, &core.git(&[]).await, task).await?;
        match resumes {
            true => session::launch(core, &task, &caller, &prompt.id, Some(&prompt)).await?,
            false => session::launch_afresh(core, &task, &caller, &prompt).await?,
        };
        drop(lock);
    }
    stop_later(core, key.clone());

    if routine.is_persistent {
        if core.store.task(id.as_str()).is_ok_and(|task| task.engine.protocol.facts().history.is_some()) {
            let _ = timeout(NAMING_TIMEOUT, core.store.until(&key, |tab| tab.conversation.is_some())).await;
        }
        let id = routine.id.clone();
        let briefing = core.store.tab(&key).as_ref().and_then(briefing);
        // If this write fails, the next run gets the whole prompt, which does no harm.
        let _ = core.store.write(move |tx| tx.update_routine(&id, |routine| routine.briefing = briefing)).await;
    }
    Ok(tab.is_some() && !(is_live && resumes))
}

async fn is_resumable(tab: Option<&Tab>) -> bool {
    match tab.and_then(|tab| tab.conversation.as_ref()?.transcript.as_ref()) {
        Some(transcript) => tokio::fs::try_exists(transcript).await.unwrap_or(false),
        None => false,
    }
}

/// If the engine does not name its conversations, each start counts as a new one.
fn conversation_of(tab: &Tab) -> Option<String> {
    tab.conversation.as_ref().map(|known| known.id.clone()).or_else(|| Some(tab.run.as_ref()?.generation.clone()))
}

/// Stops the engine of a routine's own task once its run has ended well, unless somebody still needs it.
pub(super) fn stop_later(core: &'static Core, key: TabKey) {
    rove_runtime::background::spawn("routine's engine", move || stop_after_run(core, key.clone()));
}

async fn stop_after_run(core: &'static Core, key: TabKey) {
    let Some(started) = core.store.tab(&key).and_then(|tab| tab.run).map(|run| run.generation) else { return };
    let is_ours =
        |tab: &Tab| tab.run.as_ref().is_some_and(|it| it.generation == started && it.phase < RunPhase::Exited);
    let is_done = |tab: &Tab| {
        let task = core.store.task(key.task.as_str());
        task.ok().zip(tab.activity.as_ref()).is_some_and(|(task, now)| {
            let owed = &task.supervision;
            owed.rests_after_routine(now) && owed.queued.is_empty() && owed.open_gates().next().is_none()
        })
    };
    while core.store.until(&key, |tab| !is_ours(tab) || is_done(tab)).await.is_some_and(|tab| is_ours(&tab)) {
        sleep(STOP_DELAY).await;
        let stopped = async {
            let (task, _lock) = tasks::lock(core, key.task.as_str()).await?;
            let is_unwanted = view::runnability(core, &task, &PromptScope::WholeTask).run
                && rest::require_unused(core, &task.id).await.is_ok();
            session::stop_if(core, &key, |tab| is_unwanted && is_ours(tab) && is_done(tab)).await
        };
        if let Err(cause) = stopped.await {
            return tracing::warn!(session = key.session(), "cannot stop a routine's engine: {cause}");
        }
    }
}

async fn new_task(core: &'static Core, routine: &Routine, folder: &Path, run: &RoutineRun) -> Result<Arc<Task>> {
    old_tasks::make_room(core, routine).await?;
    let id: TaskId = ids::fresh();
    let settings = Settings::read(&core.home).await?;
    let engine = match &routine.vendor {
        Some(vendor) => Catalog(&settings).resolve_id(vendor)?,
        None => Catalog(&settings).default_for(Path::new("/"))?,
    };
    let pin = engine.pin(routine.model.clone(), routine.effort.clone())?;
    let title = if routine.is_persistent { routine.name.clone() } else { format!("{} #{}", routine.name, run.number) };
    let made = |workspace| Task {
        routine: Some(routine.id.clone()),
        ..Task::new(id.clone(), title.clone(), workspace, pin.clone())
    };
    let seen = routine.clone();
    let store_task = move |tx: &mut Tx<'_>, task: Task| {
        // The routine keeps the task only if it is unchanged, since an edit may have chosen another engine.
        if seen.is_persistent && tx.routine(&seen.id)?.revision == seen.revision {
            tx.update_routine(&seen.id, |routine| routine.session_task = Some(task.id.clone()))?;
        }
        tx.put_task(task)
    };
    if routine.repo.is_none() {
        let workspace = Workspace::new(Backend::Dir, WorkspaceState::OnDisk, Checkout::of_folder(folder.to_owned()));
        let task = Task { kind: TaskKind::Dir, scratch: true, ..made(workspace) };
        return core.store.write(move |tx| store_task(tx, task)).await;
    }

    let environment = core.environment(&[]).await;
    let repo = Repo::open(&core.git_in(&environment), folder).await?;
    let taken: Vec<_> =
        core.store.tasks().iter().flat_map(|it| it.parts()).map(|it| it.checkout.path.clone()).collect();
    let start = repo.start_point(routine.base_ref.as_deref()).await?;
    let root = worktree_root::root(&core.home, &settings, repo.root(), &environment.home())?;
    let wanted = ReserveRequest { title: Some(&title), ..ReserveRequest::new(id.as_str(), &start, &root, &taken) };
    let reserved = worktree::reserve(&repo, wanted).await?;
    let state = WorkspaceState::Cutting { new_branch: reserved.new_branch };
    let task =
        Task { repo_id: repo.id().await, ..made(Workspace::new(Backend::Worktree, state, reserved.checkout.clone())) };

    let plan = AddPlan::of(Attempt { task: id.clone(), engine: engine.choice(&pin), number: 1 }, AddWork::WorktreeOnly);
    let request = Request { id: format!("routine/{id}").into(), fingerprint: Vec::new() };
    let (stored, operation) = (request.clone(), plan.clone());
    let work = async move {
        let request = stored.clone();
        core.store.write(move |tx| tx.open_request(&stored, operation).and_then(|()| store_task(tx, task))).await?;
        let run = AddMode::First { repo: Some(&repo), caller: &pb::Caller::default() };
        Ok(create::carry_out(core, &request, &plan, run).await?.encode_to_vec().into())
    };
    requests::once(core, request, work).await.and_then(|_| tasks::find(core, id.as_str()))
}
