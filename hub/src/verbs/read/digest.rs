use crate::verbs::prelude::*;

pub(crate) async fn digest(call: Arc<Call>, request: pb::DigestRequest) -> Result<pb::DigestReply> {
    let FleetRead { replies, gaps } = fleet_read::<pb::DigestReply>(&call).await?;
    let mut all = pb::DigestReply { repo: request.repo, unreachable: gaps.silent, ..Default::default() };
    let mut touched = Vec::new();
    let mut by_status = BTreeMap::<String, u32>::new();
    for (_, part) in replies.into_iter().rev() {
        (all.repo, all.since) = (part.repo, part.since);
        let tasks = part.tasks.unwrap_or_default().touched.into_iter();
        touched.extend(tasks.map(|task| pb::TouchedTask { machine: part.machine.clone(), ..task }));
        let runs = serde_json::from_str::<BTreeMap<String, u32>>(&part.routines.unwrap_or_default().by_status);
        for (status, count) in runs.unwrap_or_default() {
            *by_status.entry(status).or_default() += count;
        }
        all.unresolvable_repos.extend(part.unresolvable_repos);
        all.machine = part.machine.filter(|_| call.machine.is_some());
    }
    touched.sort_by(|one, other| other.touched_at.cmp(&one.touched_at));
    // A task whose files are elsewhere has a record on both machines.
    let mut seen = HashSet::new();
    touched.retain(|task| seen.insert(task.task_id.clone()));
    let routines = pb::RoutineDigest { runs: by_status.values().sum(), by_status: json!(by_status).to_string() };
    let tasks = pb::TaskDigest { total: touched.len() as u32, touched };
    Ok(pb::DigestReply { tasks: Some(tasks), routines: Some(routines), ..all })
}
