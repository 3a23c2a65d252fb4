use crate::api::verbs::prelude::*;
use crate::features::work_queue;

pub(crate) async fn work_queue(call: Call, request: pb::WorkQueueRequest) -> Result<pb::WorkQueueReply> {
    let mut tasks = work_queue::in_order(call.core);
    call.retain_in_repo(&mut tasks, request.repo.as_deref()).await?;
    let row = |task: &Arc<Task>| pb::WaitingTask {
        task_id: task.id.to_string(),
        title: task.title.clone(),
        repo: task.project().to_string_lossy().into_owned(),
        job: task.job.as_ref().map(|job| job.view()),
    };
    let paused = call.core.store.read(|cache| cache.is_paused);
    let queue = pb::WorkQueue { paused, tasks: tasks.iter().map(row).collect(), machine: call.machine };
    Ok(pb::WorkQueueReply {
        queues: Vec::from_iter((paused || !tasks.is_empty()).then_some(queue)),
        unreachable: Vec::new(),
    })
}
