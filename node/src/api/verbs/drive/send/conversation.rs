//! `--tab new`: a prompt that starts a conversation.

use std::sync::Arc;

use prost::Message;
use rove_engines::{EnginePin, Run, RunPhase};
use rove_proto::ids::{LeafId, TaskId};
use rove_proto::pb::{FrozenTab, SendReply, SendRequest, Stage};
use rove_proto::table::Call as _;
use rove_proto::{Code, Error, Result};

use super::{Call, first_turn, handoff};
use crate::api::verbs::drive::target_tab::{self, TabRequest, TargetTab};
use crate::model::{Prompt, Tab, TabKind, Task};
use crate::store::Tx;
use crate::tasks::session::{self, Started};
use crate::tasks::{self, title};

pub(super) async fn start(call: &Call, id: &TaskId, request: &SendRequest, prompt: Prompt) -> Result<SendReply> {
    let task = tasks::find(call.core, id.as_str())?;
    let engine = target_tab::pin(call, request.command.as_deref()).await?;
    let sent = match &request.handoff_from {
        Some(tab) if request.replace => replace(call, id, tab, engine, prompt).await,
        Some(tab) => {
            let prompt = handoff::brief(&task, &handoff::source(call.core, &task, tab)?, prompt).await?;
            let title = title::from_prompt(&request.prompt).unwrap_or_else(|| format!("{} (handoff)", task.title));
            beside(call, &task, TabRequest { may_stay: false, title, engine }, prompt).await
        }
        None => {
            let title = title::from_prompt(&request.prompt).unwrap_or_else(|| title::PLACEHOLDER.to_owned());
            beside(call, &task, TabRequest { may_stay: true, title, engine }, prompt).await
        }
    };
    sent.map_err(|error| {
        let again = SendRequest { task_id: Some(id.to_string()), ..request.clone() };
        let again = SendRequest::verb().command(&again.encode_to_vec()).filter(|_| error.code() == Code::EngineLimit);
        again.into_iter().fold(error, Error::next)
    })
}

async fn beside(call: &Call, host: &Task, wanted: TabRequest, prompt: Prompt) -> Result<SendReply> {
    let (core, title) = (call.core, wanted.title.clone());
    let target_tab = TargetTab::find(call, host.id.as_str(), wanted).await?;
    let started = target_tab.settle(call, launch(call, &target_tab.task, &prompt, target_tab.is_taken).await).await?;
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

/// `has_started`: this request did that before a crash, and only its answer is missing.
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
    let (before, prompt) = match has_started {
        true => (None, prompt),
        false => {
            let source = handoff::source(core, &task, tab)?;
            let is_alive = |(run, info): (&Run, &rove_proto::pb::SessionInfo)| {
                info.stage() == Stage::Init || tasks::host::running_engine(run, info).is_some()
            };
            if source.run.as_ref().zip(session.as_ref()).is_some_and(is_alive) {
                return Err(Error::new(Code::TabAlive, format!("the engine in {tab} is still running"))
                    .task(id)
                    .hint("Without --replace, the new engine gets a child task."));
            }
            let prompt = handoff::brief(&task, &source, prompt).await?;
            (Some(source), prompt)
        }
    };
    let task = target_tab::with_folder(call, task).await?;
    let task = Task { engine: engine.unwrap_or_else(|| task.engine.clone()), ..Arc::unwrap_or_clone(task) };
    let started = match (launch(call, &task, &prompt, has_started).await, before) {
        (Err(error), Some(before)) if error.code() != Code::EngineProbeFailed => {
            return put_back(call, before, &prompt.id, error).await;
        }
        (started, _) => started?,
    };
    // Otherwise a revival would start the engine that was replaced.
    let engine = task.engine.clone();
    core.store.update_task(id, |task| task.engine = engine).await?;
    let reply = first_turn::confirm(core, &task, prompt.text, started).await?;
    Ok(SendReply { replaced_tab: Some(tab.to_owned()), ..reply })
}

/// Gives the tab its conversation back, if the run that failed got as far as taking its place.
async fn put_back(call: &Call, before: Tab, generation: &str, error: Error) -> Result<SendReply> {
    let (core, key) = (call.core, before.key.clone());
    if core.store.tab(&key).and_then(|tab| tab.run).is_none_or(|run| run.generation != generation) {
        return Err(error);
    }
    session::close_pane(core, &key, &LeafId::own()).await?;
    let run = before.run.clone().map(|run| Run { phase: RunPhase::Closed, ..run });
    core.store.write(move |tx: &mut Tx<'_>| tx.put_tab(Tab { run, ..before })).await?;
    // The terminal that it points to is gone.
    Err(error.with(|error| error.next_command_args.clear()))
}
