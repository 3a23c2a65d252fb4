use crate::api::verbs::prelude::*;
use crate::model::supervision::{Blocker, PromptScope};
use crate::tasks::view;

pub(crate) async fn should_run(Call { core, .. }: Call, request: pb::ShouldRunRequest) -> Result<pb::ShouldRunReply> {
    let scope = scope("should-run", request.tab.as_deref())?;
    let Ok(task) = core.store.task(&request.task_id) else {
        return Ok(pb::ShouldRunReply { verdict: Some(Blocker::TaskMissing.verdict(None)) });
    };
    if let PromptScope::Tab(tab) = &scope
        && core.store.tab(&TabKey { task: task.id.clone(), tab: tab.clone() }).is_none()
    {
        return Err(tab_not_found(&task, tab.as_str()));
    }
    Ok(pb::ShouldRunReply { verdict: Some(view::runnability(core, &task, &scope)) })
}

/// Reads a `--tab` that may be `new`.
pub(crate) fn scope(verb: &str, tab: Option<&str>) -> Result<PromptScope> {
    match tab {
        None => Ok(PromptScope::WholeTask),
        Some("new") => Ok(PromptScope::NewTab),
        Some(tab) if TabId::is_valid(tab) => Ok(PromptScope::Tab(tab.into())),
        Some(tab) => {
            Err(Error::usage(Code::BadTab, verb, format!("--tab takes `new` or an id such as tab-1, not {tab:?}")))
        }
    }
}
