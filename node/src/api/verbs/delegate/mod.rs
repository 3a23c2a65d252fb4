//! The verbs of the group `delegate`.

pub(crate) mod consult;
pub(crate) mod delegated;
pub(crate) mod payer;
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
