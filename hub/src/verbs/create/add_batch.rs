use rove_proto::pb::{AddBatchReply, AddBatchRequest};

use super::queueing::QueuePlan;
use crate::verbs::prelude::*;

pub(crate) async fn add_batch(call: Arc<Call>, request: AddBatchRequest) -> Result<AddBatchReply> {
    // A bad file is refused before any commit is sent.
    let sections = rove_proto::backlog::parse(&request.file)?;
    let first = request.add(&sections[0].title, &sections[0].prompt);
    first.check()?;
    let planned = |plan: &QueuePlan| AddBatchRequest {
        repo: plan.repo.clone(),
        base_branch: plan.base_branch.clone(),
        queueing: Some(plan.queueing.clone()),
        queue_on: None,
        ..request.clone()
    };
    let decide = async {
        let plan = QueuePlan::of(&call, &first).await?;
        let trial = AddBatchRequest { dry_run: true, ..planned(&plan) };
        let earlier =
            call.ask_as_step(&*call.fleet.machine(&plan.machine).await?, &ids::fresh::<String>(), &trial).await;
        Ok((deleted(&call, earlier.map(|reply| reply.tasks).unwrap_or_default()).await?, plan))
    };
    let (deleted, plan): (Vec<String>, QueuePlan) = call.plan(decide).await?;
    let request = AddBatchRequest { deleted, ..planned(&plan) };
    call.ask(&*call.fleet.machine(&plan.machine).await?, &request).await.map_err(|error| plan.explain(error))
}

/// The earlier tasks that are known to be gone. One whose machine does not answer may still be there.
async fn deleted(call: &Call, tasks: Vec<pb::BatchTask>) -> Result<Vec<String>> {
    let started: Vec<_> = tasks.into_iter().filter_map(|task| task.task_id.zip(task.started_on)).collect();
    if started.is_empty() {
        return Ok(Vec::new());
    }
    let (links, mut current) = (call.fleet.opened_machines().await?, Vec::new());
    for link in links.iter().filter(|link| !link.is_stale()) {
        if link.refresh_mirror().await.is_ok() {
            current.extend(link.node_id().await);
        }
    }
    let is_gone =
        |(task, node): &(String, String)| current.contains(node) && links.iter().all(|it| it.task(task).is_none());
    Ok(started.into_iter().filter(is_gone).map(|(task, _)| task).collect())
}
