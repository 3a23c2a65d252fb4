use rove_proto::pb::delete_reply::Scope;
use rove_proto::pb::{DeleteReply, DeleteRequest, DeleteStatus, Deleted, Deletions};

use crate::features::landing::{Landings, branch_copies};
use crate::features::remote_workspace;
use crate::features::remote_workspace::agent_at_rest::refuse_files_alone;
use crate::verbs::prelude::*;

pub(crate) async fn delete(call: Arc<Call>, request: DeleteRequest, landings: &Landings) -> Result<DeleteReply> {
    let mut named: Vec<_> = request.task_id.iter().chain(&request.task_ids).cloned().collect();
    if let Some(group) = &request.group {
        named.extend(call.fleet.machines().await.iter().flat_map(|it| it.read_mirror(|mirror| mirror.members(group))));
    }
    for task in &named {
        landings.wait_for(task).await;
    }
    let copies = branch_copies::find(&call, &request).await?;
    let mut reply = delete_sparing_files(&call, request.clone()).await?;

    let results: &mut [Deleted] = match &mut reply.scope {
        Some(Scope::One(one)) => std::slice::from_mut(one),
        Some(Scope::Many(many)) => &mut many.results[..],
        None => return Err(Error::internal("the node did not say what became of the task")),
    };
    super::deleted_branches::ask_for_branches(&call, &request, results).await?;
    branch_copies::delete(&call, &copies, results).await;
    let is_unknown = |result: &Deleted| result.status() == DeleteStatus::NotFound;
    if results.iter().any(is_unknown) {
        reply.unreachable_machines = call.unasked_machines().await;
    }
    if let Some(Scope::Many(many)) = &mut reply.scope
        && !reply.unreachable_machines.is_empty()
    {
        let silent = reply.unreachable_machines.join(", ");
        let doubt = Error::new(Code::MachineUnreachable, format!("it may be on {silent}, which could not be asked"));
        for result in many.results.iter_mut().filter(|result| is_unknown(result)) {
            *result = failed(result.task_id.clone(), &doubt);
            many.failures += 1;
        }
    }
    Ok(reply)
}

/// Without `--force`, the files of an agent that this call would not end stay.
async fn delete_sparing_files(call: &Call, mut request: DeleteRequest) -> Result<DeleteReply> {
    if request.force || request.group.is_some() {
        return delete_with_files(call, request).await;
    }
    if let Some(task) = request.task_id.clone() {
        refuse_files_alone(call, &task, "--force").await?;
        return delete_with_files(call, request).await;
    }
    let mut results = Vec::new();
    for id in std::mem::take(&mut request.task_ids) {
        match refuse_files_alone(call, &id, "--force").await {
            Err(refusal) if refusal.code() == Code::TaskBusy => results.push(failed(id, &refusal)),
            _ => request.task_ids.push(id),
        }
    }
    if results.is_empty() {
        return delete_with_files(call, request).await;
    }
    if !request.task_ids.is_empty()
        && let Some(Scope::Many(many)) = delete_with_files(call, request).await?.scope
    {
        results.extend(many.results);
    }
    Ok(of_many(None, results))
}

async fn delete_with_files(call: &Call, mut request: DeleteRequest) -> Result<DeleteReply> {
    let mut deletions = remote_workspace::delete::find(call, &request).await?;
    if deletions.is_empty() {
        return delete_everywhere(call, request).await;
    }
    if request.task_id.is_some() {
        let deleted = deletions.swap_remove(0).delete(call, request).await?;
        return Ok(DeleteReply { scope: Some(Scope::One(deleted)), ..Default::default() });
    }
    let group = request.group.take();
    if let Some(group) = &group {
        request.task_ids = remote_workspace::delete::members(call, group).await?;
    }
    request.task_ids.retain(|id| deletions.iter().all(|it| it.task != *id));
    let mut results = Vec::new();
    if !request.task_ids.is_empty() {
        match delete_everywhere(call, request.clone()).await.map(|reply| reply.scope) {
            Ok(Some(Scope::Many(many))) => results = many.results,
            Ok(_) => {}
            Err(error) => results.extend(request.task_ids.iter().map(|id| failed(id.clone(), &error))),
        }
    }
    for one in deletions {
        let task = one.task.clone();
        results.push(one.delete(call, request.clone()).await.unwrap_or_else(|error| failed(task, &error)));
    }
    Ok(of_many(group, results))
}

async fn delete_everywhere(call: &Call, request: DeleteRequest) -> Result<DeleteReply> {
    let Some(parts) = split_many(call, &request.task_ids, request.group.as_deref()).await? else {
        return rpc::decode(&pass_on(call).await?);
    };
    let share = |part: &MachineTasks| DeleteRequest { task_ids: part.among(&request.task_ids), ..request.clone() };
    let gathered = gather(call, parts, share).await?;

    let answered = gathered.replies.into_iter().flat_map(|reply| match reply.scope {
        Some(Scope::Many(many)) => many.results,
        _ => Vec::new(),
    });
    let unanswered = gathered.unanswered.into_iter().map(|(task_id, error)| failed(task_id, &error));
    Ok(of_many(request.group, answered.chain(unanswered).collect()))
}

fn failed(task_id: String, error: &Error) -> Deleted {
    // The hint has the key that finds out what happened.
    let advice = error.hint.as_ref().filter(|_| error.is_in_doubt()).map(|hint| format!(". {hint}"));
    let (code, error) = (Some(error.code), Some(format!("{}{}", error.message, advice.unwrap_or_default())));
    Deleted { task_id, status: DeleteStatus::Failed.into(), code, error, ..Default::default() }
}

fn of_many(group_id: Option<String>, results: Vec<Deleted>) -> DeleteReply {
    let failures = results.iter().filter(|result| result.status() == DeleteStatus::Failed).count() as u32;
    let all = Deletions { group_id, count: results.len() as u32, failures, results };
    DeleteReply { scope: Some(Scope::Many(all)), ..Default::default() }
}
