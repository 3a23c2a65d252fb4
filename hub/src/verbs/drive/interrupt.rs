use rove_proto::pb::interrupt_reply::Scope;

use crate::verbs::prelude::*;

pub(crate) async fn interrupt(call: Arc<Call>, request: pb::InterruptRequest) -> Result<pb::InterruptReply> {
    let Some(parts) = split_many(&call, &request.task_ids, request.group.as_deref()).await? else {
        return rpc::decode(&pass_on(&call).await?);
    };
    let share =
        |part: &MachineTasks| pb::InterruptRequest { task_ids: part.among(&request.task_ids), ..request.clone() };
    let gathered = gather(&call, parts, share).await?;

    let mut all = pb::Interruptions { group_id: request.group, ..Default::default() };
    for reply in gathered.replies {
        if let Some(Scope::Many(many)) = reply.scope {
            all.count += many.count;
            all.interrupted += many.interrupted;
            all.failures += many.failures;
            all.results.extend(many.results);
        }
    }
    for (task_id, error) in gathered.unanswered {
        let (status, code, error) = (pb::InterruptStatus::Failed.into(), Some(error.code), Some(error.message.clone()));
        all.count += 1;
        all.failures += 1;
        all.results.push(pb::Interruption { task_id, status, code, error, ..Default::default() });
    }
    Ok(pb::InterruptReply { scope: Some(Scope::Many(all)) })
}
