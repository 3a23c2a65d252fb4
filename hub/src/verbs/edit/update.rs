use rove_proto::pb::{NestingResult, UpdateReply, UpdateRequest};

use crate::verbs::prelude::*;

pub(crate) async fn update(call: Arc<Call>, request: UpdateRequest) -> Result<UpdateReply> {
    let Some(group) = &request.group else { return update_one(&call, request).await };
    let parts = split_group(&call, group).await?;
    if let Some(parent) = request.parent.as_ref().filter(|it| parts.iter().any(|part| part.task_ids.contains(it))) {
        return Err(Error::parent_in_group(parent));
    }
    let gathered = gather(&call, parts, |_| request.clone()).await?;
    let answered = gathered.replies.into_iter().flat_map(|reply| reply.round.unwrap_or_default().results);
    let unanswered = gathered.unanswered.into_iter().map(|(task, error)| NestingResult::failed(task, &error));
    Ok(UpdateReply::of_round(group, answered.chain(unanswered).collect()))
}

/// A branch is renamed, or given another base, where the files are, and then in the agent's record.
async fn update_one(call: &Call, request: UpdateRequest) -> Result<UpdateReply> {
    let own = call.own_task().map(str::to_owned);
    let fields = [("branch", &request.branch), ("baseBranch", &request.base_branch)];
    let written: Vec<_> =
        fields.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name.to_string()).collect();
    let renames = !written.is_empty() && request.tab.is_none();
    let Some(task) = request.task_id.clone().or(own).filter(|_| renames) else {
        return rpc::decode(&pass_on(call).await?);
    };
    let agent = machine_of(call, Some(&task)).await?;
    let Some(files) = agent.files_elsewhere(&task).filter(|files| files.task == task) else {
        return rpc::decode(&pass_on(call).await?);
    };
    let UpdateRequest { branch, base_branch, repo, .. } = request.clone();
    let rename = UpdateRequest { task_id: Some(task.clone()), branch, base_branch, repo, ..Default::default() };
    call.ask_as_step(&*call.fleet.machine_with(&files).await?, "files", &rename).await?;
    // This is a call of its own, so that the two records agree even if another flag is then refused.
    call.ask_as_step(&agent, "record", &UpdateRequest { branch_is_renamed: true, ..rename }).await?;
    let rest = call.ask(&agent, &UpdateRequest { task_id: Some(task), branch_is_renamed: true, ..request }).await;
    rest.map_err(|error| error.with(|error| error.updated.get_or_insert_default().names.extend(written)))
}
