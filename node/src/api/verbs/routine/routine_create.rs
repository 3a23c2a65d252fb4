use super::routine_update::save;
use crate::api::verbs::prelude::*;
use crate::model::Routine;

const MAX_ROUTINES: usize = 1_000;

pub(crate) async fn routine_create(call: Call, it: pb::RoutineCreateRequest) -> Result<pb::RoutineReply> {
    let refusal = |code, message: &str| Err(Error::usage(code, "routine-create", message));
    let repo = match (&it.repo, it.no_repo) {
        (Some(repo), false) => Some(call.project(repo).await?.root),
        (None, true) => None,
        (None, false) => return refusal(Code::MissingFlag, "routine-create needs --repo or --no-repo"),
        (Some(_), true) => return refusal(Code::ConflictingFlags, "give --repo or --no-repo, not both"),
    };
    if call.core.store.routines().len() >= MAX_ROUTINES {
        return refusal(Code::BadFlag, &format!("this machine has {MAX_ROUTINES} routines, which is the limit"));
    }
    let change = pb::RoutineUpdateRequest {
        id: String::new(),
        name: Some(it.name),
        prompt: it.prompt,
        script: it.script,
        script_timeout: it.script_timeout,
        schedule: Some(it.schedule),
        vendor: it.vendor,
        model: it.model,
        effort: it.effort,
        base_branch: it.base_branch,
        precheck: it.precheck,
        precheck_timeout: it.precheck_timeout,
        grace: it.grace,
        persistent_session: Some(it.persistent_session),
        new_conversation: Some(it.new_conversation),
        enabled: Some(!it.disabled),
        target_task: it.target_task,
        target_tab: it.target_tab,
        notify: Some(it.notify),
        webhook: Some(it.webhook),
        queue: Some(it.queue),
        land: Some(it.land),
        no_check: Some(it.no_check),
        push: Some(it.push),
    };
    save(&call, Routine { owner: call.sender(), ..Routine::new(ids::fresh(), repo) }, change).await
}
