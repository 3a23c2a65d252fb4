use super::target_tab;
use crate::api::verbs::prelude::*;

pub(crate) async fn tab_revive(call: Call, request: pb::TabReviveRequest) -> Result<pb::TabReviveReply> {
    check_tab(&request.tab)?;
    let core = call.core;
    let id = call.request.id.as_str();
    let (task, _lock) = tasks::lock(core, &request.task_id).await?;
    let tab = find_tab(core, &task, &request.tab)?;
    if let TabKind::Viewport { of } = &tab.kind {
        let error = Error::new(Code::TabNotRevivable, format!("{} only shows the task {of}", request.tab));
        let error = error.task(&task.id);
        return Err(error.next(["api", "tab-revive", "--task-id", of.as_str(), "--tab", TabId::first().as_str()]));
    }
    let mut reply =
        pb::TabReviveReply { ok: true, task_id: request.task_id, tab_id: request.tab, ..Default::default() };

    let session = core.host.session(&tab.key).await.map_err(|error| error.task(&task.id))?;
    // A retry after a crash finds the session that the first call started.
    if session.as_ref().is_none_or(|info| info.generation != id) {
        if let Some((run, open)) = tab.run.as_ref().zip(session.filter(|info| info.stage() != pb::Stage::Ended)) {
            let has_exited = open.stage() == pb::Stage::Shell && tasks::host::running_engine(run, &open).is_none();
            if !(request.restart_exited && tab.kind == TabKind::Engine && has_exited) {
                let advice = "the tab is open, but its engine has exited; --restart-exited starts it again";
                reply.warnings.extend((tab.kind == TabKind::Engine && has_exited).then(|| advice.to_owned()));
                return Ok(pb::TabReviveReply { alive: Some(true), ..reply });
            }
        }
        let task = target_tab::with_folder(&call, task).await?;
        if tab.kind == TabKind::Engine {
            let started = session::launch(core, &task, &call.caller, id, None).await?;
            reply.warnings = started.warnings.into_iter().chain(started.reply.reason).collect();
        } else {
            call.opener().open_command(&task, &tab.key, tab.kind).await?;
        }
    }
    let (run, conversation) = core.store.tab(&tab.key).map(|now| (now.run, now.conversation)).unwrap_or_default();
    let resumed = run.is_some_and(|run| run.resumed);
    let session_id = conversation.map(|known| known.id);
    Ok(pb::TabReviveReply { revived: true, resumed, session_id, ..reply })
}

fn check_tab(tab: &str) -> Result<()> {
    let refuse = |code, message| Err(Error::usage(code, "tab-revive", message));
    match tab.split_once("::") {
        Some(_) => refuse(Code::BadFlag, format!("{tab} is a pane, which `tab-split --action reset` reopens")),
        None if TabId::is_valid(tab) => Ok(()),
        None => refuse(Code::BadTab, format!("--tab takes a tab's id, such as tab-1, not {tab:?}")),
    }
}
