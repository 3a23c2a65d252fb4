use rove_proto::pb::delete_reply::Scope;
use rove_proto::pb::{DeleteReply, DeleteRequest, DeleteStatus, Deleted, Deletions};

use crate::api::verbs::prelude::*;
use crate::model::DeleteScope;
use crate::store::recently_deleted;
use crate::tasks::deletion::{self, StartedDeletion};

const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn delete(call: Call, request: DeleteRequest) -> Result<DeleteReply> {
    let refuse = |code, message| Err(Error::usage(code, "delete", message));
    let ids = match (&request.task_id, &request.group, &request.task_ids[..]) {
        (Some(id), None, []) => {
            let one = delete_one(&call, &request, id).await?;
            return Ok(DeleteReply { scope: Some(Scope::One(one)), ..Default::default() });
        }
        (None, Some(group), []) => call.core.store.group(group)?.iter().map(|task| task.id.to_string()).collect(),
        (None, None, []) => return refuse(Code::MissingFlag, "delete needs --task-id, --task-ids or --group"),
        (None, None, ids) => ids.to_vec(),
        _ => return refuse(Code::BadFlag, "give only one of --task-id, --task-ids and --group"),
    };
    let outcomes = join_all(ids.iter().map(|id| delete_one(&call, &request, id))).await;
    let results: Vec<_> =
        ids.iter().zip(outcomes).map(|(id, outcome)| outcome.unwrap_or_else(|error| failed(id, &error))).collect();
    let failures = results.iter().filter(|result| result.status() == DeleteStatus::Failed).count() as u32;
    let many = Deletions { group_id: request.group, count: results.len() as u32, failures, results };
    Ok(DeleteReply { scope: Some(Scope::Many(many)), ..Default::default() })
}

async fn delete_one(call: &Call, request: &DeleteRequest, id: &str) -> Result<Deleted> {
    let outcome = |status: DeleteStatus| Deleted {
        task_id: id.to_owned(),
        queued: true,
        status: status.into(),
        ..Default::default()
    };
    let scope =
        DeleteScope { force: request.force, branch: request.delete_branch, remote_branch: request.delete_remote };
    let is_for_branch = scope.branch || scope.remote_branch;
    let listed = |ids: Vec<String>| if request.cascade { ids } else { Vec::new() };
    let (ids, begun) = match call.core.store.task(id) {
        Ok(task) => {
            let tasks = if request.cascade { tree::family(call.core, &task) } else { vec![task] };
            let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
            (ids, deletion::begin(call.core, call.git().await, tasks, scope, call.caller.cwd.as_deref()).await?)
        }
        Err(_) => {
            let ids = call.core.store.memory.recently_deleted.family(id, request.cascade);
            if ids.is_empty() || !is_for_branch {
                return Ok(Deleted { queued: false, ..outcome(DeleteStatus::NotFound) });
            }
            let outcomes = deletion::carry_out(call.core, call.git().await, ids.clone(), scope);
            (ids, StartedDeletion { forecast: Default::default(), outcomes })
        }
    };
    let StartedDeletion { forecast, outcomes } = begun;
    let waits = request.wait || is_for_branch;
    // Only the outcome can name the folder that ignored files are moved to.
    if !waits && !forecast.moves_files {
        let deleted = listed(ids.iter().map(ToString::to_string).collect());
        return Ok(Deleted { deleted, discarded: forecast.discarded, ..outcome(DeleteStatus::Queued) });
    }
    let Ok(outcomes) = timeout(WAIT_TIMEOUT, outcomes).await else {
        let status = if waits { DeleteStatus::Pending } else { DeleteStatus::Queued };
        return Ok(Deleted { discarded: forecast.discarded, ..outcome(status) });
    };
    let mut all = outcome(if waits { DeleteStatus::Removed } else { DeleteStatus::Queued });
    let mut gone = Vec::new();
    for (task, outcome) in outcomes.map_err(Error::internal)? {
        match outcome {
            Ok(recently_deleted::Deleted { removal, branches }) => {
                let mut branches = branches.into_iter();
                if task.as_str() == id {
                    all.branch = branches.next();
                }
                all.other_branches.extend(branches);
                all.discarded.extend(removal.discarded);
                gone.push(task.to_string());
                all.salvaged.extend(removal.salvaged);
                all.residue = removal.residue.or(all.residue);
            }
            Err(error) => {
                let whose = if task.as_str() == id { String::new() } else { format!("the child {task}: ") };
                all.set_status(DeleteStatus::Failed);
                (all.code, all.error) = (Some(error.code), Some(whose + &error.message));
            }
        }
    }
    Ok(Deleted { deleted: listed(gone), ..all })
}

fn failed(id: &str, error: &Error) -> Deleted {
    Deleted {
        task_id: id.to_owned(),
        status: DeleteStatus::Failed.into(),
        error: Some(error.message.clone()),
        code: Some(error.code),
        ..Default::default()
    }
}
