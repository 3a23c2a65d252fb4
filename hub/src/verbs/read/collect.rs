use rove_proto::pb::{CollectReply, CollectRequest, Unanswered};

use crate::features::remote_workspace::reads::measure;
use crate::features::repos::RepoSource;
use crate::verbs::prelude::*;
use crate::verbs::split::unanswered_rows;

pub(crate) async fn collect(call: Arc<Call>, request: CollectRequest) -> Result<CollectReply> {
    let mut all = match (&request.task_ids[..], &request.group) {
        ([], None) if request.repo.is_none() => return rpc::decode(&pass_on(&call).await?),
        ([], None) => of_repo(&call).await?,
        ([], Some(group)) => of_parts(&call, split_group(&call, group).await?, request.clone()).await?,
        (ids, _) => of_parts(&call, split_ids(&call, ids).await?, request.clone()).await?,
    };
    let unanswered = measure(&call, &mut all.tasks, request.conflicts).await;
    all.unreachable.extend(unanswered_rows(unanswered));
    all.tasks.sort_by_key(|attempt| request.task_ids.iter().position(|id| *id == attempt.task_id));
    if !all.unreachable.is_empty() || all.tasks.iter().any(|attempt| attempt.machine.is_some()) {
        for attempt in &mut all.tasks {
            attempt.machine.get_or_insert_with(|| LOCAL.to_owned());
        }
    }
    Ok(all)
}

async fn of_repo(call: &Call) -> Result<CollectReply> {
    let FleetRead { replies, gaps } = fleet_read::<CollectReply>(call).await?;
    let mut all = CollectReply { unreachable_machines: gaps.silent_aliases(), ..Default::default() };
    for (link, part) in replies {
        all.tasks.extend(part.tasks.into_iter().filter(|attempt| !gaps.is_second_record(&link, &attempt.task_id)));
        all.unresolvable_repos.extend(part.unresolvable_repos);
    }
    for task in gaps.unread_tasks() {
        let silent = gaps.silent.iter().find(|silent| silent.machine == task.machine());
        let pb::SilentMachine { machine, code, error } = silent.cloned().unwrap_or_default();
        all.unreachable.push(Unanswered { task_id: task.id, machine, code, error });
    }
    Ok(all)
}

/// Selectors narrow each other across machines as they do on one, so a machine with no task left is not
/// asked.
async fn of_parts(call: &Call, mut parts: Vec<MachineTasks>, request: CollectRequest) -> Result<CollectReply> {
    if let Some(group) = request.group.as_ref().filter(|_| !request.task_ids.is_empty()) {
        let has_share = |part: &MachineTasks| {
            part.link.read_mirror(|mirror| {
                let members = mirror.members(group);
                part.task_ids.iter().any(|id| members.contains(id) || !mirror.has_task(id))
            })
        };
        // If no machine has a share, the first one's node refuses.
        if parts.iter().any(has_share) {
            parts.retain(has_share);
        }
    }
    if let Some(repo) = request.repo.as_deref().filter(|_| parts.iter().any(|part| !part.link.is_local())) {
        parts = within_repo(call, parts, repo).await?;
    }
    let share = |part: &MachineTasks| match &request.repo {
        // A path of this machine means nothing there, and the ids have been narrowed already.
        Some(_) if !part.link.is_local() && !part.task_ids.is_empty() => {
            CollectRequest { task_ids: part.task_ids.clone(), repo: None, ..request.clone() }
        }
        _ => CollectRequest { task_ids: part.among(&request.task_ids), ..request.clone() },
    };
    let gathered = gather(call, parts, share).await?;
    let mut all = CollectReply { unreachable: unanswered_rows(gathered.unanswered), ..Default::default() };
    for reply in gathered.replies {
        all.tasks.extend(reply.tasks);
        all.unresolvable_repos.extend(reply.unresolvable_repos);
    }
    Ok(all)
}

/// Leaves out the tasks of other machines that are known to be in another repository.
async fn within_repo(call: &Call, parts: Vec<MachineTasks>, repo: &str) -> Result<Vec<MachineTasks>> {
    let here = RepoSource::read(call, repo, Default::default()).await?.here;
    let mut kept = Vec::new();
    for mut part in parts {
        let had_tasks = !part.task_ids.is_empty();
        let ids = match &here.identity {
            Some(identity) => Some(part.link.ids_of(identity).await),
            None => None,
        };
        if !part.link.is_local() || here.path.is_none() && ids.is_some() {
            part.link.read_mirror(|mirror| {
                let is_in_repo = |task: &String| match &ids {
                    Some(ids) => mirror.repo_of(task).is_some_and(|own| ids.contains(&own)),
                    None => mirror.in_checkout(repo).any(|row| row.id == *task),
                };
                part.task_ids.retain(|task| !mirror.has_task(task) || is_in_repo(task));
            });
        }
        if !had_tasks || !part.task_ids.is_empty() {
            kept.push(part);
        }
    }
    Ok(kept)
}
