//! When a task on another machine is deleted with its branch, this deletes the copy that `land --here` left
//! here.

use rove_proto::pb::{DeleteRequest, Deleted};

use crate::call::targets::{self, RemoteBase};
use crate::features::prelude::*;
use crate::features::remote_workspace;

/// The checkouts here that the call's remote tasks land in. A retry gets them too, though the tasks may have gone.
pub(crate) async fn find(call: &Call, request: &DeleteRequest) -> Result<Vec<pb::CopiesRequest>> {
    if !request.delete_branch {
        return Ok(Vec::new());
    }
    let key = call.step_id("copies");
    let mut places: Vec<(String, String)> = call.fleet.store.plan(&key, b"").await?.unwrap_or_default();
    let mut named: Vec<String> = request.task_id.iter().chain(&request.task_ids).cloned().collect();
    if let Some(group) = &request.group {
        named.extend(remote_workspace::delete::members(call, group).await?);
    }
    let here = call.fleet.local().node_id().await?;
    for id in named {
        let Some(holder) = call.fleet.holder(&id).await? else { continue };
        let Ok(link) = call.fleet.files_machine(holder, &id).await else { continue };
        if link.is_local() {
            continue;
        }
        let Some(row) = link.task(&id) else { continue };
        for (part, base) in (0u32..).zip(RemoteBase::all_of(&row, &here)) {
            let place = (id.clone(), part);
            // This spares a second wait for a link that is down.
            if let Some(repo) = base.repo_here.clone().filter(|_| !link.is_online()) {
                places.push((id.clone(), repo));
                continue;
            }
            // If the checkout cannot be found, there is no copy to delete.
            if let Ok(pb::Located { path: Some(repo), .. }) = targets::find(call, &link, &base, &place).await {
                places.push((id.clone(), repo));
            }
        }
    }
    places.sort();
    places.dedup();
    if !places.is_empty() {
        call.fleet.store.save_plan(&key, b"", &places).await?;
    }
    Ok(places.into_iter().map(|(task_id, repo)| pb::CopiesRequest { task_id, repo }).collect())
}

/// Deletes the copies of each task whose own branch has been deleted.
///
/// Only a copy that stays is added to the result, since a repeat of the call could not tell of one that has gone.
pub(crate) async fn delete(call: &Call, places: &[pb::CopiesRequest], results: &mut [Deleted]) {
    for place in places {
        let Some(result) = results.iter_mut().find(|result| result.task_id == place.task_id) else { continue };
        let Some(branch) = result.branch.clone().filter(|fate| fate.deleted).map(|fate| fate.branch) else { continue };
        let deleted = call.fleet.local().rpc(place.clone(), async |to, it| to.repos().delete_copies(it).await);
        let fates = match deleted.await {
            Ok(reply) => reply.branches,
            Err(cause) => {
                vec![pb::BranchFate { branch, kept_reason: Some(cause.message.clone()), ..Default::default() }]
            }
        };
        let placed = |fate: pb::BranchFate| pb::BranchFate { repo: Some(place.repo.clone()), ..fate };
        result.other_branches.extend(fates.into_iter().filter(|fate| !fate.deleted).map(placed));
    }
}
