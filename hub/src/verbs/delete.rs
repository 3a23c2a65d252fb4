use std::sync::Arc;

use rove_proto::pb::delete_reply::Scope;
use rove_proto::pb::{DeleteReply, DeleteRequest, DeleteStatus, Deleted, Deletions};
use rove_proto::{Error, Result, rpc};

use super::{Part, gather, split_many};
use crate::call::Call;
use crate::halves;

pub(super) async fn delete(call: Arc<Call>, request: DeleteRequest) -> Result<DeleteReply> {
    let mut reply = delete_with_halves(&call, request.clone()).await?;
    super::just_deleted::ask_for_branches(&call, &request, &mut reply).await?;
    let is_unknown = |result: &Deleted| result.status() == DeleteStatus::NotFound;
    if match &reply.scope {
        Some(Scope::One(one)) => is_unknown(one),
        Some(Scope::Many(many)) => many.results.iter().any(is_unknown),
        None => false,
    } {
        reply.unreachable_machines = call.unasked_machines().await;
    }
    Ok(reply)
}

async fn delete_with_halves(call: &Arc<Call>, mut request: DeleteRequest) -> Result<DeleteReply> {
    let mut doomed = halves::delete::find(call, &request).await?;
    if doomed.is_empty() {
        return delete_everywhere(call, request).await;
    }
    if request.task_id.is_some() {
        let deleted = doomed.swap_remove(0).delete(call.clone(), request).await?;
        return Ok(DeleteReply { scope: Some(Scope::One(deleted)), ..Default::default() });
    }
    let group = request.group.take();
    if let Some(group) = &group {
        request.task_ids = halves::delete::members(call, group).await?;
    }
    request.task_ids.retain(|id| doomed.iter().all(|it| it.task != *id));
    let mut results = Vec::new();
    if !request.task_ids.is_empty() {
        match delete_everywhere(call, request.clone()).await.map(|reply| reply.scope) {
            Ok(Some(Scope::Many(many))) => results = many.results,
            Ok(_) => {}
            Err(error) => results.extend(request.task_ids.iter().map(|id| failed(id.clone(), &error))),
        }
    }
    for one in doomed {
        let task = one.task.clone();
        results.push(one.delete(call.clone(), request.clone()).await.unwrap_or_else(|error| failed(task, &error)));
    }
    Ok(of_many(group, results))
}

async fn delete_everywhere(call: &Call, request: DeleteRequest) -> Result<DeleteReply> {
    let Some(parts) = split_many(call, &request.task_ids, request.group.as_deref()).await? else {
        return rpc::decode(&call.pass_on().await?);
    };
    let share = |part: &Part| DeleteRequest { task_ids: part.among(&request.task_ids), ..request.clone() };
    let gathered = gather(call, parts, share).await?;

    let answered = gathered.replies.into_iter().flat_map(|reply| match reply.scope {
        Some(Scope::Many(many)) => many.results,
        _ => Vec::new(),
    });
    let unanswered = gathered.unanswered.into_iter().map(|(task_id, error)| failed(task_id, &error));
    Ok(of_many(request.group, answered.chain(unanswered).collect()))
}

fn failed(task_id: String, error: &Error) -> Deleted {
    let (code, error) = (Some(error.code), Some(error.message.clone()));
    Deleted { task_id, status: DeleteStatus::Failed.into(), code, error, ..Default::default() }
}

fn of_many(group_id: Option<String>, results: Vec<Deleted>) -> DeleteReply {
    let failures = results.iter().filter(|result| result.status() == DeleteStatus::Failed).count() as u32;
    let all = Deletions { group_id, count: results.len() as u32, failures, results };
    DeleteReply { scope: Some(Scope::Many(all)), ..Default::default() }
}
