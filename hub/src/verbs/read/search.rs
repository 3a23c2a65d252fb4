use crate::verbs::prelude::*;

pub(crate) async fn search(call: Arc<Call>, request: pb::SearchRequest) -> Result<pb::SearchReply> {
    let FleetRead { replies, gaps } = fleet_read::<pb::SearchReply>(&call).await?;
    let mut all = pb::SearchReply { query: request.query.clone(), ..Default::default() };
    for (_, part) in replies {
        all.matches.extend(part.matches);
        all.skipped.extend(part.skipped);
        all.unresolvable_repos.extend(part.unresolvable_repos);
        all.truncated |= part.truncated;
    }
    let unsearched =
        |task: pb::Task| pb::UnsearchedTask { task_id: task.id, reason: "other-machine".into(), machine: task.machine };
    all.skipped
        .extend(gaps.unread_tasks().into_iter().filter(|task| task.kind() != pb::TaskKind::Main).map(unsearched));
    all.matches.sort_by_key(|found| Reverse(found.written_at));
    all.truncated |= all.matches.len() > request.most_matches();
    all.matches.truncate(request.most_matches());
    Ok(pb::SearchReply { unreachable: gaps.silent, ..all })
}
