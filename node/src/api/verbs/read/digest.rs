use std::cmp::Reverse;

use rove_proto::insight::window_start;

use crate::api::verbs::prelude::*;
use crate::tasks::view;

pub(crate) async fn digest(call: Call, request: pb::DigestRequest) -> Result<pb::DigestReply> {
    let store = &call.core.store;
    let project = call.project(&request.repo).await?;
    let mut tasks = store.tasks();
    let unresolvable_repos = project.retain(&mut tasks).await;

    let since = window_start(request.since_days);
    let touched_at = |task: &Task| {
        view::latest_activity(&store.tabs(&task.id)).map_or(task.updated_at, |latest| latest.at.max(task.updated_at))
    };
    let tasks = tasks.iter().filter(|task| task.kind != pb::TaskKind::Main).map(|task| (touched_at(task), task));
    let mut recent: Vec<_> = tasks.filter(|(at, _)| *at >= since).collect();
    recent.sort_by_key(|(at, _)| Reverse(*at));
    let touched = recent.iter().map(|(at, task)| pb::TouchedTask {
        task_id: task.id.to_string(),
        title: task.title.clone(),
        touched_at: time::iso(*at),
        machine: call.machine.clone(),
    });
    let mut by_status = BTreeMap::<_, u32>::new();
    for routine in store.routines().iter().filter(|routine| routine.repo.as_ref() == Some(&project.root)) {
        for run in store.runs(&routine.id).await?.iter().filter(|run| run.at >= since) {
            *by_status.entry(run.status.name()).or_default() += 1;
        }
    }
    let routines = pb::RoutineDigest { runs: by_status.values().sum(), by_status: json!(by_status).to_string() };
    Ok(pb::DigestReply {
        routines: Some(routines),
        repo: project.root.to_string_lossy().into_owned(),
        since: time::iso(since),
        tasks: Some(pb::TaskDigest { total: recent.len() as u32, touched: touched.collect() }),
        unresolvable_repos,
        unreachable: Vec::new(),
        machine: call.machine.clone(),
    })
}
