pub(crate) mod consult;
pub(crate) mod sandbox_instances_list;
pub(crate) mod task_answer;
pub(crate) mod task_cancel;
pub(crate) mod task_console;
pub(crate) mod task_pr_merge;
pub(crate) mod task_pr_ready;
pub(crate) mod task_result;
pub(crate) mod task_status;
pub(crate) mod task_steer;
pub(crate) mod task_wait;
pub(crate) mod web_browse;
pub(crate) mod web_fetch;
pub(crate) mod web_search;

use crate::api::verbs::prelude::*;
use crate::features::research::Payer;

/// A delegated task pays for its own web reads, whatever limit its request names.
fn payer(call: &Call, spend_limit: Option<u64>) -> Payer {
    let caller = call.caller.verified.as_ref().and_then(|own| call.core.store.task(&own.task_id).ok());
    match caller.and_then(|task| task.sandbox_dir()) {
        Some(sandbox_dir) => Payer::Child(sandbox_dir.task()),
        None => Payer::Hub(spend_limit.unwrap_or(u64::MAX)),
    }
}
