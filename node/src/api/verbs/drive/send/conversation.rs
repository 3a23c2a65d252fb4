//! `--tab new`: a prompt that starts a conversation.

use prost::Message;
use rove_engines::{Run, RunPhase};
use rove_proto::pb::{FrozenTab, SendReply, SendRequest, Stage};
use rove_proto::table::Call as _;

use super::{first_turn, handoff};
use crate::api::verbs::drive::target_tab::{self, TabRequest, TargetTab};
use crate::api::verbs::prelude::*;
use crate::tasks::session::Started;

pub(super) async fn start(call: &Call, id: &TaskId, request: &SendRequest, prompt: Prompt) -> Result<SendReply> {
    let task = tasks::find(call.core, id.as_str())?;
    let engine = target_tab::pin(call, request.command.as_deref()).await?;
    let sent = match &request.handoff_from {
        Some(tab) if request.replace => replace(call, id, tab, engine, prompt).await,
        Some(tab) => {
            let prompt = handoff::brief(&task, &handoff::source(call.core, &task, tab)?, prompt).await?;
            let title = title::from_prompt(&request.prompt).unwrap_or_else(|| format!("{} (handoff)", task.title));
            start_in_free_tab(call, &task, TabRequest { may_use_task: false, title, engine }, prompt).await
        }
        None => {
            let title = title::from_prompt(&request.prompt).unwrap_or_else(|| title::PLACEHOLDER.to_owned());
            start_in_free_tab(call, &task, TabRequest { may_use_task: true, title, engine }, prompt).await
        }
    };
    sent.map_err(|error| {
        let again = SendRequest { task_id: Some(id.to_string()), ..request.clone() };
        let again = SendRequest::verb().command(&again.encode_to_vec()).filter(|_| error.code() == Code::EngineLimit);
        again.into_iter().fold(error, Error::next)
    })
}

async fn start_in_free_tab(call: &Call, host: &Task, wanted: TabRequest, prompt: Prompt) -> Result<SendReply> {
    let (core, title) = (call.core, wanted.title.clone());
    let target_tab = TargetTab::find(call, host.id.as_str(), wanted).await?;
    let started = target_tab.settle(call, launch(call, &target_tab.task, &prompt, target_tab.is_open).await).await?;
    if target_tab.task.title == title::PLACEHOLDER {
        core.store.update_task(&target_tab.task.id, |task| task.title = title).await?;
    }
    let reply = first_turn::confirm(core, &target_tab.task, prompt.text, started).await?;

    let first = core.store.tab(&host.first_tab()).filter(|tab| tab.kind == TabKind::Engine);
    let is_frozen = core.host.session(&host.first_tab()).await.ok().flatten().is_some_and(|info| info.frozen);
    let frozen = |tab: Tab| FrozenTab { tab: tab.key.tab.to_string(), session_id: tab.conversation.map(|it| it.id) };
    let frozen_tabs = first.filter(|_| is_frozen).map(frozen).into_iter().collect();
    Ok(SendReply { task_id: host.id.to_string(), child_task_id: target_tab.child_id(), frozen_tabs, ..reply })
}

/// `has_started` means that this request started the engine before a crash, and only its reply is missing.
async fn launch(call: &Call, task: &Task, prompt: &Prompt, has_started: bool) -> Result<Started> {
    if !has_started {
        return session::launch_afresh(call.core, task, &call.caller, prompt).await;
    }
    let reply = session::await_start(call.core, &task.first_tab(), Some(prompt)).await?;
    Ok(Started { warnings: reply.warnings.clone(), reply })
}

async fn replace(call: &Call, id: &TaskId, tab: &str, engine: Option<EnginePin>, prompt: Prompt) -> Result<SendReply> {
    let core = call.core;
    let (task, _lock) = tasks::lock(core, id.as_str()).await?;
    let session = core.host.session(&task.first_tab()).await.map_err(|error| error.task(id))?;
    let has_started = session.as_ref().is_some_and(|info| info.generation == prompt.id);
    let (before, prompt) = if has_started {
        (None, prompt)
    } else {
        let source = handoff::source(core, &task, tab)?;
        let is_alive = |(run, info): (&Run, &pb::SessionInfo)| {
            info.stage() == Stage::Init || tasks::host::running_engine(run, info).is_some()
        };
        if source.run.as_ref().zip(session.as_ref()).is_some_and(is_alive) {
            let error = Error::new(Code::TabAlive, format!("the engine in {tab} is still running"));
            return Err(error.task(id).hint("Without --replace, the new engine gets a child task."));
        }
        let prompt = handoff::brief(&task, &source, prompt).await?;
        (Some(source), prompt)
    };
    let task = target_tab::with_folder(call, task).await?;
    let task = Task { engine: engine.unwrap_or_else(|| task.engine.clone()), ..Arc::unwrap_or_clone(task) };
    let started = match (launch(call, &task, &prompt, has_started).await, before) {
        (Err(error), Some(before)) if error.code() != Code::EngineProbeFailed => {
            return restore_tab(call, before, &prompt.id, error).await;
        }
        (started, _) => started?,
    };
    // Otherwise a revival would start the engine that was replaced.
    let engine = task.engine.clone();
    core.store.update_task(id, |task| task.engine = engine).await?;
    let reply = first_turn::confirm(core, &task, prompt.text, started).await?;
    Ok(SendReply { replaced_tab: Some(tab.to_owned()), ..reply })
}

/// Restores the tab's old conversation, if the failed run had already replaced it.
async fn restore_tab(call: &Call, before: Tab, generation: &str, error: Error) -> Result<SendReply> {
    let (core, key) = (call.core, before.key.clone());
    if core.store.tab(&key).and_then(|tab| tab.run).is_none_or(|run| run.generation != generation) {
        return Err(error);
    }
    session::close_pane(core, &key, &LeafId::own()).await?;
    let run = before.run.clone().map(|run| Run { phase: RunPhase::Closed, ..run });
    core.store.write(move |tx: &mut Tx<'_>| tx.put_tab(Tab { run, ..before })).await?;
    // The suggested command would read a terminal that is now closed.
    Err(error.with(|error| error.next_command_args.clear()))
}
