use rove_proto::job::parse_time_limit;

use crate::api::verbs::prelude::*;

pub(crate) async fn work_retry(call: Call, request: pb::WorkRetryRequest) -> Result<pb::JobReply> {
    let time_limit = request.time_limit.as_deref().map(parse_time_limit).transpose()?;
    let (id, record) = (tasks::find(call.core, &request.task_id)?.id.clone(), call.request.clone());
    let write = move |tx: &mut Tx<'_>| {
        let task = tx.task(&id)?;
        let Some(mut job) = task.job.clone().filter(|job| job.clone().try_again()) else {
            let why = task.job.as_ref().and_then(|job| job.explanation()).unwrap_or_default();
            let now = if why.reason.is_empty() { String::new() } else { format!(": {}", why.reason) };
            return Err(Error::new(Code::WrongState, format!("Rove has not given up on the task{now}"))
                .task(&id)
                .next(why.next));
        };
        job.try_again();
        job.limits.time_limit_ms = time_limit.unwrap_or(job.limits.time_limit_ms);
        let reply = pb::JobReply { ok: true, task_id: id.to_string(), job: Some(job.view()) };
        tx.update_task(&id, |task| task.job = Some(job))?;
        tx.answer(&record, reply)
    };
    call.core.store.write(write).await
}
