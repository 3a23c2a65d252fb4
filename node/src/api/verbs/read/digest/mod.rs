mod outcomes;
mod waits;

use crate::api::verbs::Project;
use crate::api::verbs::prelude::*;
use crate::model::TURNS_KEPT;
use crate::store::TurnFilter;
use crate::tasks::{turns, view};

/// Returns this machine's part, whole. The hub joins the parts, and then sorts, counts and shortens the lists.
pub(crate) async fn digest(call: Call, request: pb::DigestRequest) -> Result<pb::DigestReply> {
    let (core, since) = (call.core, request.window_start()?);
    let mut tasks = core.store.tasks();
    let (mut project, mut unresolvable_repos) = (None, Vec::new());
    if !request.repo.is_empty() {
        unresolvable_repos = project.insert(call.project(&request.repo).await?).retain(&mut tasks).await;
    }
    let root = project.as_ref().map(|project| project.root.as_path());
    let mut steps = core.store.queue_steps(since).await?;
    steps.retain(|step| root.is_none_or(|root| step.repo == root));
    Ok(pb::DigestReply {
        repo: root.map(|root| root.to_string_lossy().into_owned()).unwrap_or_default(),
        since: time::iso(since),
        landed: Some(outcomes::landed(core, &steps, &tasks, since).await?),
        sent_back: Some(outcomes::sent_back(&steps)),
        waiting: Some(waits::of(&call, &tasks, root).await),
        spent: Some(spent(core, &tasks, project.as_ref(), since).await?),
        tasks: Some(touched(core, &tasks, since)),
        routines: Some(routine_runs(core, root, since).await?),
        unresolvable_repos,
        unreachable: Vec::new(),
        machine: call.machine.clone(),
    })
}

fn touched(core: &Core, tasks: &[Arc<Task>], since: i64) -> pb::TaskDigest {
    let row = |task: &Arc<Task>| {
        let latest = view::latest_activity(&core.store.tabs(&task.id)).map(|latest| latest.at);
        let at = latest.unwrap_or_default().max(task.updated_at);
        (at >= since).then(|| pb::TouchedTask {
            task_id: task.id.to_string(),
            title: task.title.clone(),
            touched_at: time::iso(at),
            machine: None,
        })
    };
    let touched: Vec<_> = tasks.iter().filter(|task| task.kind != pb::TaskKind::Main).filter_map(row).collect();
    pb::TaskDigest { total: touched.len() as u32, touched, omitted: None }
}

async fn routine_runs(core: &Core, root: Option<&Path>, since: i64) -> Result<pb::RoutineDigest> {
    let mut by_status = BTreeMap::<_, u32>::new();
    for routine in core.store.routines().iter().filter(|routine| root.is_none() || routine.repo.as_deref() == root) {
        for run in core.store.runs(&routine.id).await?.iter().filter(|run| run.at >= since) {
            *by_status.entry(run.status.name()).or_default() += 1;
        }
    }
    Ok(pb::RoutineDigest { runs: by_status.values().sum(), by_status: json!(by_status).to_string() })
}

async fn spent(
    core: &'static Core,
    tasks: &[Arc<Task>],
    project: Option<&Project>,
    since: i64,
) -> Result<pb::SpentDigest> {
    let is_current = turns::catch_up(core, tasks.iter().map(|task| &task.id)).await;
    let (repo, repo_id) = (project.map(|it| it.root.clone()), project.and_then(|it| it.id.clone()));
    let turns = core.store.turns(TurnFilter { task: None, repo, repo_id, since, limit: TURNS_KEPT as u32 }).await?;
    // Settings that cannot be read leave the turns unpriced, and must not hide the rest of the night.
    let prices = super::agent_turns::prices(core).await.unwrap_or_default();
    let turns: Vec<_> = turns.into_iter().map(|turn| super::agent_turns::row(turn, &prices)).collect();
    Ok(pb::SpentDigest { totals: Some(pb::TurnTotals::of(&turns)), truncated: !is_current })
}
