//! Deletes a task on both machines. The files go first, so that a refusal there spares the agent.

use rove_proto::pb::delete_reply::Scope;
use rove_proto::pb::{DeleteReply, DeleteRequest, DeleteStatus, Deleted};

use crate::features::prelude::*;
use crate::features::routing::{machine_of, machines_of_group};

/// A task that the call names, and the files elsewhere that go with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteDeletion {
    pub task: String,
    machine: String,
    /// Each task's id and the machine of its files. The named one comes last.
    files: Vec<(String, String)>,
}

/// Those of the named tasks that have files elsewhere. A retry gets the same, though their records may have gone.
pub(crate) async fn find(call: &Call, request: &DeleteRequest) -> Result<Vec<RemoteDeletion>> {
    let (store, key) = (&call.fleet.store, call.step_id("halves"));
    let members = match &request.group {
        Some(group) if request.cascade => members(call, group).await?,
        _ => Vec::new(),
    };
    let named: Vec<_> = match (&request.task_id, &request.task_ids[..], &request.group) {
        (Some(one), [], None) => vec![one],
        (None, several, None) => several.iter().collect(),
        (None, [], Some(_)) if request.cascade => members.iter().collect(),
        _ => return Ok(Vec::new()),
    };
    if let Some(earlier) = store.plan::<Vec<RemoteDeletion>>(&key, b"").await? {
        // Otherwise the key is being used for another call.
        if request.group.is_some() || earlier.iter().all(|it| named.contains(&&it.task)) {
            return Ok(earlier);
        }
        return Err(rove_proto::rpc::idempotency_conflict(call.id()));
    }
    let mut found: Vec<RemoteDeletion> = Vec::new();
    for task in named {
        if call.machine.as_deref() == Some(AUTO) && call.fleet.holder(task).await?.is_none() {
            continue;
        }
        let link = machine_of(call, Some(task)).await?;
        let children = if request.cascade { link.read_mirror(|mirror| mirror.children(task)) } else { Vec::new() };
        let mut files = Vec::new();
        for member in children.iter().chain([task]) {
            let Some(at) = link.files_elsewhere(member).filter(|at| at.task == *member) else { continue };
            match call.fleet.machine_with(&at).await {
                Ok(there) => files.push((member.clone(), there.alias.clone())),
                // Its files stay on that machine, as a task of their own.
                Err(error) if error.code() == Code::UnknownMachine && request.force => {}
                Err(error) => return Err(error.hint("Add it again, or pass --force to delete only the agent's task.")),
            }
        }
        if !files.is_empty() && found.iter().all(|it| it.task != *task) {
            found.push(RemoteDeletion { task: task.clone(), machine: link.alias.clone(), files });
        }
    }
    if !found.is_empty() {
        store.save_plan(&key, b"", &found).await?;
    }
    Ok(found)
}

/// The attempts of a round, on every machine.
pub(crate) async fn members(call: &Call, group: &str) -> Result<Vec<String>> {
    let machines = machines_of_group(call, group).await?;
    Ok(machines.iter().flat_map(|link| link.read_mirror(|mirror| mirror.members(group))).collect())
}

impl RemoteDeletion {
    pub(crate) async fn delete(&self, call: &Call, request: DeleteRequest) -> Result<Deleted> {
        let link = call.fleet.machine(&self.machine).await?;
        let request = DeleteRequest { task_id: Some(self.task.clone()), task_ids: Vec::new(), ..request };
        let shares_its_folder = |child: &String| link.files_elsewhere(child).is_some_and(|at| at.task == self.task);
        let children = link.read_mirror(|mirror| mirror.children(&self.task));
        if let Some(sharer) = children.into_iter().find(shares_its_folder).filter(|_| !request.cascade) {
            return Err(Error::new(Code::TaskBusy, format!("the task {sharer} works on the same files"))
                .task(&self.task)
                .hint("Delete that one first, or pass --cascade."));
        }

        let mut gone = Vec::new();
        for (task, machine) in &self.files {
            let files = DeleteRequest { task_id: Some(task.clone()), wait: true, cascade: false, ..request.clone() };
            let there = call.fleet.machine(machine).await?;
            let outcome = only(call.ask_as_step(&there, &format!("files/{task}"), &files).await?)?;
            if outcome.status() == DeleteStatus::Failed {
                return Ok(Deleted { task_id: self.task.clone(), ..outcome });
            }
            gone.push(outcome);
        }

        fail_point!("hub.files-deleted");
        let wait = request.wait || request.delete_branch || request.delete_remote;
        let agent = DeleteRequest { wait, ..request };
        let mut all = only(call.ask_as_step(&link, &format!("agent/{}", self.task), &agent).await?)?;
        for files in gone {
            if files.status() == DeleteStatus::Pending && all.status() == DeleteStatus::Removed {
                all.set_status(DeleteStatus::Pending);
            }
            match files.task_id == self.task {
                true => all.branch = files.branch,
                false => all.other_branches.extend(files.branch),
            }
            all.salvaged.extend(files.salvaged);
            all.discarded.extend(files.discarded);
            all.residue = files.residue.or(all.residue);
        }
        Ok(all)
    }
}

fn only(reply: DeleteReply) -> Result<Deleted> {
    match reply.scope {
        Some(Scope::One(one)) => Ok(one),
        _ => Err(Error::internal("the node did not say what became of the task")),
    }
}
