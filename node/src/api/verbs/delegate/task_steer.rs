use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, view};
use crate::model::delegation::{Delegation, PromptPurpose, Stage};

const MAX_STEER_CHARS: usize = 50_000;

const MAX_PENDING_PROMPTS: usize = 20;

pub(crate) async fn task_steer(call: Call, request: pb::TaskSteerRequest) -> Result<pb::TaskSteerReply> {
    check_length("task-steer", "instructions", Some(&request.instructions), MAX_STEER_CHARS)?;
    check_prompt("task-steer", &request.instructions)?;
    let core = call.core;
    let delegation = find(call.core, &request.task_id).await?;
    let status = view::status(core, &delegation, None).status;
    let steer = move |it: &mut Delegation, tx: &mut Tx<'_>| {
        let refuse = |message: &str| Err(Error::new(Code::WrongState, message));
        if it.ending().is_some() || it.stage == Stage::Verifying {
            return refuse("the child has stopped working, so it takes no more instructions");
        }
        if it.pending_prompts.len() >= MAX_PENDING_PROMPTS {
            return refuse(&format!("{MAX_PENDING_PROMPTS} instructions are waiting for the child already"));
        }
        it.order(PromptPurpose::Steer(request.instructions), 0);
        tx.answer(&call.request, pb::TaskSteerReply { task_id: request.task_id, status, accepted: true })
    };
    let reply = core.store.change_delegation(&delegation.task, steer).await?;
    audit::record(&core.home, "task_steered", json!({"task_id": delegation.task})).await;
    Ok(reply)
}
