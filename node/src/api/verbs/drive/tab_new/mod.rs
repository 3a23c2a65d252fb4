mod editor;
mod pane;

use super::target_tab::{self, TabRequest, TargetTab};
use crate::api::verbs::prelude::*;

pub(super) use self::pane::{open_beside, open_titled_tab};

/// Tabs besides the first. The limit exists because every read of the task checks each viewport's session.
const MAX_ADDED_TABS: usize = 32;

pub(crate) async fn tab_new(call: Call, request: pb::TabNewRequest, front_ends: &FrontEnds) -> Result<pb::TabNewReply> {
    check_flags(&request)?;
    let reply = match request.kind() {
        pb::NewTabKind::Shell => shell(&call, request).await,
        pb::NewTabKind::Engine => engine(&call, request).await,
        pb::NewTabKind::Editor => editor(&call, request).await,
        pb::NewTabKind::Pane => pane::open(&call, request).await,
        pb::NewTabKind::Viewport => viewport(&call, request).await,
        pb::NewTabKind::Unspecified => Err(Error::usage(Code::MissingFlag, "tab-new", "tab-new needs --kind")),
    }?;
    Ok(pb::TabNewReply { clients: reply.clients.map(|_| front_ends.count()), ..reply })
}

fn bad_flag(message: impl Into<String>) -> Error {
    Error::usage(Code::BadFlag, "tab-new", message.into())
}

fn check_flags(request: &pb::TabNewRequest) -> Result<()> {
    for (flag, is_given, kind, is_needed) in [
        ("command", request.command.is_some(), pb::NewTabKind::Engine, false),
        ("latest", request.latest, pb::NewTabKind::Engine, false),
        ("type", request.r#type.is_some(), pb::NewTabKind::Shell, false),
        ("line", request.line.is_some(), pb::NewTabKind::Editor, false),
        ("file", request.file.is_some(), pb::NewTabKind::Editor, true),
        ("pane", request.pane.is_some(), pb::NewTabKind::Pane, true),
        ("tab", request.tab.is_some(), pb::NewTabKind::Pane, false),
        ("view-task", request.view_task.is_some(), pb::NewTabKind::Viewport, true),
    ] {
        if is_given && request.kind() != kind {
            return Err(bad_flag(format!("--{flag} goes with --kind {}", kind.name())));
        }
        if !is_given && is_needed && request.kind() == kind {
            return Err(Error::usage(Code::MissingFlag, "tab-new", format!("--kind {} needs --{flag}", kind.name())));
        }
    }
    if request.latest && request.command.is_some() {
        return Err(bad_flag("give --command or --latest, not both"));
    }
    Ok(())
}

fn reply(request: &pb::TabNewRequest, key: &TabKey) -> pb::TabNewReply {
    let child_task_id = Some(key.task.to_string()).filter(|id| *id != request.task_id);
    pb::TabNewReply {
        ok: true,
        task_id: request.task_id.clone(),
        clients: child_task_id.is_none().then_some(0),
        child_task_id,
        tab_id: key.tab.to_string(),
        session: key.session(),
        kind: request.kind,
        ..Default::default()
    }
}

async fn shell(call: &Call, request: pb::TabNewRequest) -> Result<pb::TabNewReply> {
    let core = call.core;
    let id = call.request.id.as_str();
    let may_use_task = tasks::find(core, &request.task_id)?.scratch;
    let wanted = TabRequest { may_use_task, title: "shell".into(), engine: None };
    let target_tab = TargetTab::find(call, &request.task_id, wanted).await?;
    let key = target_tab.task.first_tab();
    if !target_tab.is_open {
        let opened = call.opener().open_command(&target_tab.task, &key, TabKind::Shell).await;
        target_tab.settle(call, opened).await?;
    }
    drop(target_tab);
    fail_point!("open.shell-started");
    if let Some(text) = request.r#type.clone() {
        session::type_into_shell(core, &key, id, text).await?;
    }
    Ok(reply(&request, &key))
}

async fn engine(call: &Call, request: pb::TabNewRequest) -> Result<pb::TabNewReply> {
    let core = call.core;
    let task = tasks::find(call.core, &request.task_id)?;
    let engine = match request.latest {
        true => Some(latest_engine(call, &task).await?),
        false => target_tab::pin(call, request.command.as_deref()).await?,
    };
    let wanted = TabRequest { may_use_task: true, title: title::PLACEHOLDER.into(), engine };
    let target_tab = TargetTab::find(call, &request.task_id, wanted).await?;
    let key = target_tab.task.first_tab();
    let started = match target_tab.is_open {
        true => session::await_start(core, &key, None).await.map(|sent| Vec::from_iter(sent.reason)),
        false => session::launch(core, &target_tab.task, &call.caller, call.request.id.as_str(), None)
            .await
            .map(|started| started.warnings.into_iter().chain(started.reply.reason).collect()),
    };
    Ok(pb::TabNewReply { warnings: target_tab.settle(call, started).await?, ..reply(&request, &key) })
}

async fn latest_engine(call: &Call, task: &Task) -> Result<EnginePin> {
    let store = &call.core.store;
    let started_at =
        |other: &Task| Some(store.tab(&other.first_tab()).filter(|tab| tab.kind == TabKind::Engine)?.run?.started_at);
    let in_project = store.tasks().into_iter().filter(|other| other.project() == task.project());
    match in_project.filter_map(|other| Some((started_at(&other)?, other))).max_by_key(|(at, _)| *at) {
        Some((_, latest)) => Ok(latest.engine.clone()),
        None => Catalog(&Settings::read(&call.core.home).await?).default_for(task.project())?.pin(None, None),
    }
}

/// A retry finds the tab that the first call chose. The caller holds the task's lock.
async fn open_own_tab(call: &Call, task: &Arc<Task>, kind: TabKind) -> Result<TabKey> {
    let core = call.core;
    let id = call.request.id.as_str();
    let key = match core.store.retry_note(&call.request.id).await? {
        Some(RetryNote::Open { tab }) => tab,
        _ => {
            let (task, request) = (task.clone(), call.request.clone());
            let choose = move |tx: &mut Tx<'_>| {
                let tab = next_tab(tx, &task)?;
                tx.note_for_retry(&request, &RetryNote::Open { tab: tab.clone() }).map(|()| tab)
            };
            core.store.write(choose).await?
        }
    };
    fail_point!("open.editor-recorded");
    let opened = async {
        match core.host.session(&key).await? {
            Some(info) if info.generation == id => Ok(()),
            Some(info) if info.stage() != pb::Stage::Ended => {
                Err(Error::new(Code::TabCollision, format!("{} is running already; try again", key.session())))
            }
            _ => call.opener().open_command(task, &key, kind).await,
        }
    };
    if let Err(refusal) = opened.await {
        let request = call.request.clone();
        return core.store.write(move |tx| tx.take_back(&request)).await.and(Err(refusal.task(&task.id)));
    }
    fail_point!("open.editor-started");
    Ok(key)
}

pub(super) fn check_room(call: &Call, task: &Task) -> Result<()> {
    match call.core.store.tabs(&task.id).iter().filter(|tab| tab.key != task.first_tab()).count() {
        ..MAX_ADDED_TABS => Ok(()),
        _ => Err(bad_flag(format!("the task has {MAX_ADDED_TABS} tabs besides its first; close one"))),
    }
}

async fn editor(call: &Call, request: pb::TabNewRequest) -> Result<pb::TabNewReply> {
    let core = call.core;
    let (task, _lock) = tasks::lock(core, &request.task_id).await?;
    let task = target_tab::with_folder(call, task).await?;
    let editor = editor::resolve(call, &task, &request).await?;
    if request.editor_search.is_some() {
        return Ok(pb::TabNewReply { editor: Some(editor), ..Default::default() });
    }
    let pb::EditorCommand { argv, at_line } = editor;
    let key = open_own_tab(call, &task, TabKind::Editor { argv }).await?;
    let is_earlier = |tab: &Tab| matches!(tab.kind, TabKind::Editor { .. }) && tab.key != key;
    for earlier in core.store.tabs(&task.id).into_iter().filter(is_earlier) {
        session::close(core, &earlier, |_, _| Ok(())).await?;
    }
    Ok(pb::TabNewReply { at_line: request.line.map(|_| at_line), ..reply(&request, &key) })
}

async fn viewport(call: &Call, request: pb::TabNewRequest) -> Result<pb::TabNewReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let viewed = tasks::find(call.core, request.view_task())?;
    if viewed.id == task.id || viewed.project() != task.project() {
        return Err(bad_flag(format!("--view-task takes another task of {}", task.project().display())));
    }
    if viewed.folder().is_none() {
        let error = Error::new(Code::NoWorktree, format!("the task {} has no worktree", viewed.id));
        return Err(error.task(&viewed.id).next(["api", "ensure-worktree", "--task-id", viewed.id.as_str()]));
    }
    check_room(call, &task)?;
    let answered = call.request.clone();
    let add = move |tx: &mut Tx<'_>| {
        let tab = Tab { kind: TabKind::Viewport { of: viewed.id.clone() }, ..Tab::new(next_tab(tx, &task)?) };
        let reply = pb::TabNewReply { session: tab.shown().session(), ..reply(&request, &tab.key) };
        tx.put_tab(tab)?;
        tx.answer(&answered, reply)
    };
    call.core.store.write(add).await
}

/// The first tab is reserved for the engine.
fn next_tab(tx: &mut Tx<'_>, task: &Task) -> Result<TabKey> {
    let added = tx.update_task(&task.id, |task| task.tabs_added += 1)?.tabs_added;
    Ok(TabKey { task: task.id.clone(), tab: format!("tab-{}", added + 1).into() })
}
