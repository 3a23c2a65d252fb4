//! Sends a prompt to a task's existing conversation, and starts its engine if needed.

use rove_runtime::locks::Guard;

use super::{first_turn, resend};
use crate::api::verbs::drive::target_tab;
use crate::api::verbs::prelude::*;
use crate::tasks::host::Sessions;
use crate::tasks::session::{Started, WhenBlocked, room};

pub(super) async fn send(call: &Call, key: TabKey, request: &pb::SendRequest, prompt: Prompt) -> Result<pb::SendReply> {
    let core = call.core;
    let (task, lock) = tasks::lock(core, key.task.as_str()).await?;
    if !room::is_asleep(core, &key) {
        return send_locked(call, (task, lock), key, request, prompt).await;
    }
    // This is a retry. Its first try has stored the prompt, or else had an engine that has since ended.
    if core.store.retry_note(&call.request.id).await?.is_some() {
        return match core.store.is_held(prompt.id.clone()).await? {
            true => session::deliver(core, &key, prompt, WhenBlocked::Hold).await,
            false => Err(in_doubt(&task)),
        };
    }
    match room::wake_locked(core, task.clone(), &call.caller).await {
        // Sleep must not make a prompt fail that a live engine would have taken, so the prompt waits for a slot.
        Err(full) if full.code() == Code::EngineLimit => {
            let asleep = core.store.tab(&key).and_then(|tab| tab.run).unwrap_or_default();
            note_generation(call, &task, asleep.generation).await?;
            session::deliver(core, &key, prompt, WhenBlocked::Hold).await
        }
        woken => {
            let Started { reply: woken, mut warnings } = woken?.ok_or_else(|| Error::task_not_found(&task.id))?;
            let task = tasks::find(core, key.task.as_str())?;
            let sent = send_locked(call, (task, lock), key, request, prompt).await?;
            warnings.extend(sent.warnings.iter().cloned());
            Ok(pb::SendReply { started: true, resumed: woken.resumed, warnings, ..sent })
        }
    }
}

async fn send_locked(
    call: &Call,
    (task, lock): (Arc<Task>, Guard),
    key: TabKey,
    request: &pb::SendRequest,
    prompt: Prompt,
) -> Result<pb::SendReply> {
    let core = call.core;
    let id = key.task.as_str();
    let sessions = core.host.inventory([&task.id]).await.map_err(|error| error.task(id))?;
    let session = sessions.get(&key.session());
    if session.is_some_and(|info| info.generation == prompt.id && is_open(info)) {
        // This request started the session, and then the node died.
        let reply = session::await_start(core, &key, Some(&prompt)).await?;
        return Ok(pb::SendReply { respawned: request.respawn.then_some(true), ..reply });
    }
    // An idle shell can be replaced by the tab's engine without losing anything.
    let restarts = (request.respawn || request.if_runnable && request.tab.is_none())
        && core.store.tab(&key).is_some_and(|tab| tab.kind == TabKind::Engine)
        && session.is_some_and(|info| info.stage() == pb::Stage::Shell && info.foreground.is_none());
    let open = session.filter(|info| is_open(info) && !restarts);
    if session.is_some_and(|info| info.generation == prompt.id) {
        return Err(in_doubt(&task));
    }
    let advise = |error: Error| {
        let flags = match error.code() {
            Code::EngineNotRunning | Code::NoEngineTab => vec!["--tab", "new"],
            Code::EngineLimit if !request.respawn => Vec::new(),
            Code::EngineLimit | Code::TabRestored => vec!["--tab", key.tab.as_str(), "--respawn"],
            _ => return error,
        };
        let error = match error.code() {
            Code::EngineNotRunning => {
                error.hint("`--tab tab-1 --respawn` resumes an engine that has left an idle shell.")
            }
            _ => error,
        };
        resend(&task, &prompt, request, &flags).into_iter().fold(error, Error::next)
    };
    check_target(&core.store.tabs(&task.id), &task, &key, &sessions, request).map_err(advise)?;

    note_generation(call, &task, open.map_or(&prompt.id, |info| &info.generation).clone()).await?;
    fail_point!("send.recorded");
    let sent = async {
        if open.is_none() {
            return start(call, task.clone(), prompt.clone(), request.respawn).await;
        }
        session::require_folder(&task).await?;
        drop(lock);
        session::deliver(core, &key, prompt.clone(), WhenBlocked::Refuse).await
    };
    match sent.await {
        Err(refusal) if !refusal.is_in_doubt() => {
            let request = call.request.clone();
            core.store.write(move |tx| tx.take_back(&request)).await?;
            Err(advise(refusal))
        }
        sent => sent,
    }
}

fn is_open(info: &pb::SessionInfo) -> bool {
    info.stage() != pb::Stage::Ended
}

/// Refuses unless the tab has an engine, or one may be started in it.
fn check_target(tabs: &[Tab], task: &Task, key: &TabKey, sessions: &Sessions, request: &pb::SendRequest) -> Result<()> {
    let refuse = |code, message: String| Err(Error::new(code, message).task(&task.id));
    let open = |tab: &Tab| sessions.get(&tab.key.session()).filter(|info| is_open(info));
    let tab = tabs.iter().find(|tab| tab.key == *key && tab.is_listed());
    let takes_prompts = |tab: &Tab| {
        let Some((run, info)) = tab.run.as_ref().zip(open(tab)) else { return false };
        tab.kind == TabKind::Engine || tasks::host::running_engine(run, info).is_some()
    };
    let is_frozen = sessions.get(&key.session()).is_some_and(|info| info.frozen);
    match (tab, &request.tab) {
        (Some(tab), _) if takes_prompts(tab) => Ok(()),
        (_, None) if tabs.iter().any(|tab| open(tab).is_some()) => {
            refuse(Code::NoEngineTab, format!("the task {} has open tabs, and no engine runs in any", task.id))
        }
        (_, None) => Ok(()),
        (Some(Tab { kind: TabKind::Viewport { of }, .. }), _) => {
            Err(tab_not_found(task, key.tab.as_str()).hint(format!("That tab only shows the task {of}; send there.")))
        }
        (Some(tab), _) if tab.kind != TabKind::Engine && (request.respawn || open(tab).is_some()) => {
            refuse(Code::EngineNotRunning, format!("{} is not an engine's tab, so nothing was written", key.tab))
        }
        (Some(_), _) if request.respawn => Ok(()),
        (Some(tab), _) if tab.kind == TabKind::Engine && is_frozen => {
            refuse(Code::TabRestored, format!("{} has been frozen since its PTY host ended", key.tab))
        }
        _ => Err(tab_not_found(task, key.tab.as_str())),
    }
}

/// Records which run of the engine gets the prompt. The PTY host pastes a request once per run, but if a
/// crash also ended that run, it is unknown whether the prompt arrived.
async fn note_generation(call: &Call, task: &Task, generation: String) -> Result<()> {
    if let Some(RetryNote::Send { generation: earlier }) = call.core.store.retry_note(&call.request.id).await?
        && earlier != generation
    {
        return Err(in_doubt(task));
    }
    let request = call.request.clone();
    call.core.store.write(move |tx| tx.note_for_retry(&request, &RetryNote::Send { generation })).await
}

fn in_doubt(task: &Task) -> Error {
    let message = "the node stopped while sending this prompt, and the engine has since ended; it may have had it";
    let error = Error::new(Code::NotDelivered, message).task(&task.id).in_doubt();
    error.next(["api", "read-output", "--task-id", task.id.as_str()])
}

async fn start(call: &Call, task: Arc<Task>, prompt: Prompt, respawns: bool) -> Result<pb::SendReply> {
    let core = call.core;
    let task = target_tab::with_folder(call, task).await?;
    let key = task.first_tab();
    let earlier = core.store.tab(&key).and_then(|tab| tab.conversation);
    let mut started =
        session::launch(core, &task, &call.caller, &prompt.id, Some(&prompt).filter(|_| !respawns)).await?;
    if respawns {
        let pasted = session::deliver(core, &key, prompt.clone(), WhenBlocked::Hold).await?;
        started.warnings.extend(pasted.warnings.iter().cloned());
        started.reply =
            pb::SendReply { started: true, respawned: Some(true), resumed: started.reply.resumed, ..pasted };
    }
    if let Some(lost) = earlier.filter(|earlier| earlier.transcript.is_some() && !started.reply.resumed()) {
        started.warnings.push(room::lost_conversation(&lost.id));
    }
    first_turn::confirm(core, &task, prompt.text, started).await
}
