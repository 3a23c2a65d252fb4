//! Applies flags to a routine and checks the result. A new routine is made by editing a blank one.

use rove_proto::pb::{RoutineCommand, RoutineUpdateRequest as Change};

use super::clock;
use super::schedule::Schedule;
use crate::features::landing_queue::order::Order;
use crate::features::prelude::*;
use crate::model::TabKind;

const SCRIPT_SECONDS: u32 = 600;
const PRECHECK_SECONDS: u32 = 120;
const MAX_NAME_CHARS: usize = 200;

fn bad(message: impl Into<String>) -> Error {
    Error::new(Code::BadFlag, message)
}

pub(crate) async fn apply(core: &Core, routine: &mut Routine, change: &Change) -> Result<()> {
    let before = routine.clone();
    merge(routine, change)?;
    refuse_conflicts(routine)?;
    if change.vendor.is_some() || change.model.is_some() || change.effort.is_some() {
        pin_engine(routine, &Settings::read(&core.home).await?)?;
    }
    if let (Some(repo), Some(base), Some(_)) = (&routine.repo, &routine.base_ref, &change.base_branch) {
        Repo::open(&core.git(&[]).await, repo).await?.start_point(Some(base)).await?;
    }
    let changes_landing = routine.lands != before.lands || routine.base_ref != before.base_ref;
    if let Some(root) = routine.repo.as_ref().filter(|_| routine.lands.is_some() && changes_landing) {
        let repo = Repo::open(&core.git(&[]).await, root).await?;
        Order::of(core, &repo, &super::queueing::request(routine), false).await?;
    }
    if let Some(target) = routine.target.as_ref().filter(|_| change.target_task.is_some()) {
        check_target(core, routine, target)?;
    }

    let is_enabled = change.enabled.unwrap_or(before.next_run_at.is_some());
    if change.schedule.is_some() || is_enabled != before.next_run_at.is_some() {
        let settings = Settings::read(&core.home).await?;
        // A routine can be paused even if the time zone setting is invalid.
        if is_enabled || change.schedule.is_some() {
            routine.time_zone = settings.get(settings::ROUTINE_TIME_ZONE)?;
        }
        let timed = routine.clone();
        let now = clock::now(&core.home).await;
        let never = bad(format!("the schedule {:?} never comes", routine.schedule));
        let next = blocking(move || Schedule::of(&timed)?.after(now).ok_or(never));
        routine.next_run_at = Some(next.await?).filter(|_| is_enabled);
    }
    (routine.revision, routine.updated_at) = (before.revision + 1, time::now());
    Ok(())
}

/// Stores an edit, keeping what runs have changed since `before` was read. Also returns the task that it released.
pub(crate) fn save(tx: &mut Tx<'_>, before: &Routine, mut edited: Routine) -> Result<(Routine, Option<TaskId>)> {
    if before.revision > 0 {
        let Routine { runs_made, notices, briefing, session_task, next_run_at, fired_early, .. } =
            tx.routine(&before.id)?;
        let next_run_at = if edited.next_run_at == before.next_run_at { next_run_at } else { edited.next_run_at };
        edited = Routine { runs_made, notices, briefing, session_task, next_run_at, fired_early, ..edited };
    }
    let pins = |it: &Routine| (it.vendor.clone(), it.model.clone(), it.effort.clone(), it.base_ref.clone());
    let keeps_task = edited.is_persistent && pins(&edited) == pins(before);
    let released = edited.session_task.take_if(|_| !keeps_task);
    tx.put_routine(edited.clone()).map(|()| (edited, released))
}

fn merge(routine: &mut Routine, change: &Change) -> Result<()> {
    let set = |field: &mut Option<String>, given: &Option<String>| {
        if let Some(text) = given {
            *field = Some(text.clone()).filter(|text| !text.is_empty());
        }
    };
    if let Some(name) = &change.name {
        let name = title::flatten(name).filter(|name| !rove_proto::is_longer_than(name, MAX_NAME_CHARS));
        routine.name = name.ok_or_else(|| bad(format!("--name takes 1 to {MAX_NAME_CHARS} characters")))?;
    }
    if change.prompt.as_deref().is_some_and(rove_proto::is_blank) {
        return Err(bad("the prompt is blank"));
    }
    if change.script_timeout.is_some() && change.script().is_empty() {
        return Err(bad("--script-timeout goes with --script"));
    }
    merge_command(&mut routine.script, "script", &change.script, change.script_timeout, SCRIPT_SECONDS)?;
    merge_command(&mut routine.precheck, "precheck", &change.precheck, change.precheck_timeout, PRECHECK_SECONDS)?;
    routine.prompt.take_if(|_| !change.script().is_empty());
    set(&mut routine.prompt, &change.prompt);
    set(&mut routine.vendor, &change.vendor);
    set(&mut routine.model, &change.model);
    set(&mut routine.effort, &change.effort);
    set(&mut routine.base_ref, &change.base_branch);
    routine.schedule = change.schedule.as_ref().unwrap_or(&routine.schedule).trim().to_owned();
    routine.grace_minutes = change.grace.unwrap_or(routine.grace_minutes);
    routine.is_persistent = change.persistent_session.unwrap_or(routine.is_persistent);
    routine.renews_conversation =
        change.new_conversation.unwrap_or(routine.renews_conversation && routine.is_persistent);
    routine.notifies = change.notify.unwrap_or(routine.notifies);
    routine.queues = change.queue.unwrap_or(routine.queues);
    let lands = change.land.unwrap_or(routine.lands.is_some());
    if !lands && (change.no_check() || change.push()) {
        return Err(bad("--no-check and --push go with --land"));
    }
    let wishes = routine.lands.take().unwrap_or_default();
    let (no_check, push) = (change.no_check.unwrap_or(wishes.no_check), change.push.unwrap_or(wishes.push));
    routine.lands = lands.then_some(pb::LandWishes { no_check, push, ..wishes });
    match (change.target_task.as_deref(), change.target_tab.as_deref()) {
        (None, None) => {}
        (Some(""), Some("")) => routine.target = None,
        (Some(task), Some(tab)) if !task.is_empty() && !tab.is_empty() => {
            routine.target = Some(TabKey { task: task.into(), tab: tab.into() });
        }
        _ => return Err(bad("--target-task and --target-tab go together")),
    }
    match change.webhook {
        Some(true) if routine.webhook_secret.is_none() => routine.webhook_secret = Some(rove_proto::fresh_secret()?),
        Some(false) => routine.webhook_secret = None,
        _ => {}
    }
    Ok(())
}

fn merge_command(
    stored: &mut Option<RoutineCommand>,
    flag: &str,
    line: &Option<String>,
    seconds: Option<i32>,
    default_seconds: u32,
) -> Result<()> {
    if line.as_deref().is_some_and(|line| line.contains('\0') || !line.is_empty() && line.trim().is_empty()) {
        return Err(bad(format!("--{flag} is blank, or has a NUL in it")));
    }
    let timeout_seconds = seconds.map(i32::unsigned_abs).or(stored.as_ref().map(|it| it.timeout_seconds));
    let command = line.clone().or(stored.take().map(|it| it.command)).filter(|line| !line.is_empty());
    if command.is_none() && seconds.is_some() {
        return Err(bad(format!("--{flag}-timeout goes with --{flag}")));
    }
    *stored =
        command.map(|command| RoutineCommand { command, timeout_seconds: timeout_seconds.unwrap_or(default_seconds) });
    Ok(())
}

fn refuse_conflicts(it: &Routine) -> Result<()> {
    if it.prompt.is_none() && it.script.is_none() {
        return Err(Error::new(Code::MissingFlag, "a routine needs --prompt, --prompt-file or --script"));
    }
    if it.renews_conversation && !it.is_persistent {
        return Err(bad("--new-conversation goes with --persistent-session"));
    }
    let (base, target) = (("--base-branch", it.base_ref.is_some()), ("--target-task", it.target.is_some()));
    let launch = [
        ("--vendor", it.vendor.is_some()),
        ("--model", it.model.is_some()),
        ("--effort", it.effort.is_some()),
        ("--persistent-session", it.is_persistent),
        base,
    ];
    let (queue, land) = (("--queue", it.queues), ("--land", it.lands.is_some()));
    let for_engines = [&launch[..], &[queue, land, target, ("--prompt", it.prompt.is_some())]].concat();
    for ((flag, is_set), conflicting) in [
        (("--script", it.script.is_some()), &for_engines[..]),
        (target, &launch),
        (target, &[queue, land]),
        (("--persistent-session", it.is_persistent), &[queue, land]),
        (("--no-repo", it.repo.is_none()), &[base, target, queue, land]),
    ] {
        if let Some((other, _)) = conflicting.iter().find(|(_, is_also_set)| is_set && *is_also_set) {
            return Err(Error::new(Code::ConflictingFlags, format!("a routine cannot have both {flag} and {other}"))
                .hint("In routine-update, an empty value or `false` clears one."));
        }
    }
    Ok(())
}

/// Stores the engine too, since a model or an effort is valid only for the engine that it was checked against.
fn pin_engine(routine: &mut Routine, settings: &Settings) -> Result<()> {
    let engine = match &routine.vendor {
        Some(vendor) => Catalog(settings).resolve_id(vendor)?,
        None if routine.model.is_none() && routine.effort.is_none() => return Ok(()),
        None => Catalog(settings).default_for(routine.repo.as_deref().unwrap_or(Path::new("/")))?,
    };
    let pin = engine.pin(routine.model.clone(), routine.effort.clone());
    routine.vendor = Some(pin.map_err(|error| error.hint("Name an engine that takes it, with --vendor."))?.command);
    Ok(())
}

fn check_target(core: &Core, routine: &Routine, key: &TabKey) -> Result<()> {
    let task = tasks::find(core, key.task.as_str())?;
    if routine.repo.as_deref() != Some(task.project()) {
        return Err(bad(format!("the task {} is in another repository, {}", task.id, task.project().display())));
    }
    let missing = || Error::new(Code::TabNotFound, format!("the task {} has no engine in {}", task.id, key.tab));
    core.store.tab(key).filter(|tab| tab.is_listed() && tab.kind == TabKind::Engine).map(drop).ok_or_else(missing)
}
