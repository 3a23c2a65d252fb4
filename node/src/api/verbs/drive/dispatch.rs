use rove_proto::pb::{DispatchReply, DispatchRequest};

use crate::api::verbs::prelude::*;
use crate::tasks::session::WhenBlocked;

pub(crate) async fn dispatch(call: Call, request: DispatchRequest) -> Result<DispatchReply> {
    check_prompt("dispatch", &request.prompt)?;
    let task = tasks::find(call.core, &request.task_id)?;
    let key = TabKey { task: task.id.clone(), tab: request.tab.as_deref().map_or_else(TabId::first, TabId::from) };
    let tab = call.core.store.tab(&key);
    if let (Some(named), None) = (&request.tab, &tab) {
        return Err(tab_not_found(&task, named));
    }
    let reply =
        DispatchReply { ok: true, task_id: request.task_id, routed: "session.deliver".into(), ..Default::default() };
    let prompt = Prompt::plain(&call.request.id, request.prompt).by(call.author());
    match session::deliver(call.core, &key, prompt, WhenBlocked::Refuse).await {
        Ok(sent) => Ok(DispatchReply {
            tab_id: Some(key.tab.to_string()),
            delivered: sent.delivered,
            queued: sent.queued,
            reason: sent.reason,
            turn_started: sent.turn_started,
            ..reply
        }),
        Err(error) if error.code() == Code::EngineNotRunning => {
            Ok(DispatchReply { reason: Some("broadcast".into()), clients: Some(0), ..reply })
        }
        Err(error) => Err(error),
    }
}
