use rove_proto::pb::interrupt_reply::Scope;
use rove_proto::pb::{InterruptReply, InterruptRequest, InterruptStatus, Interruption, Interruptions};

use crate::verbs::prelude::*;

pub(crate) async fn interrupt(call: Arc<Call>, request: InterruptRequest) -> Result<InterruptReply> {
    let Some(parts) = split_many(&call, &request.task_ids, request.group.as_deref()).await? else {
        return rpc::decode(&pass_on(&call).await?);
    };
    let share = |part: &MachineTasks| InterruptRequest { task_ids: part.among(&request.task_ids), ..request.clone() };
    let gathered = gather(&call, parts, share).await?;

    let mut all = Interruptions { group_id: request.group, ..Default::default() };
    for reply in gathered.replies {
        if let Some(Scope::Many(many)) = reply.scope {
            all.count += many.count;
            all.interrupted += many.interrupted;
            all.failures += many.failures;
            all.results.extend(many.results);
        }
    }
    for (task_id, error) in gathered.unanswered {
        let (status, code, error) = (InterruptStatus::Failed.into(), Some(error.code), Some(error.message.clone()));
        all.count += 1;
        all.failures += 1;
        all.results.push(Interruption { task_id, status, code, error, ..Default::default() });
    }
    Ok(InterruptReply { scope: Some(Scope::Many(all)) })
}
