use rove_proto::pb::{ResumeQuotaReply, ResumeQuotaRequest};

use crate::api::verbs::prelude::*;
use crate::tasks::session::quota::{self, Resumption};

pub(crate) async fn resume_quota(call: Call, request: ResumeQuotaRequest) -> Result<ResumeQuotaReply> {
    let core = call.core;
    let usage = |code, message| Err(Error::usage(code, "resume-quota", message));
    let tasks = match (&request.task_id, request.all) {
        (Some(id), false) => vec![tasks::find(core, id)?],
        (None, true) => core.store.tasks(),
        (None, false) => return usage(Code::MissingFlag, "resume-quota needs --task-id or --all"),
        (Some(_), true) => return usage(Code::BadFlag, "give only one of --task-id and --all"),
    };
    let waiting: Vec<_> = tasks.iter().filter_map(|task| Some((task, quota::waiting_tab(core, task)?))).collect();
    if let (Some(id), []) = (&request.task_id, &waiting[..]) {
        return Err(Error::new(Code::NotRateLimited, "the task is not waiting for a quota").task(id));
    }
    let resumptions =
        waiting.iter().map(|(task, key)| quota::resume(core, task, key, format!("{}/{}", call.request.id, task.id)));
    let outcomes = join_all(resumptions.collect::<Vec<_>>()).await;
    let resumed = outcomes.iter().filter(|it| matches!(it, Resumption::Resumed)).count() as u32;
    let failures = outcomes.iter().filter(|it| matches!(it, Resumption::Failed(_))).count() as u32;
    let results = waiting.iter().zip(&outcomes).map(|((task, _), outcome)| outcome.reply(&task.id)).collect();
    Ok(ResumeQuotaReply { count: outcomes.len() as u32, resumed, failures, results })
}
