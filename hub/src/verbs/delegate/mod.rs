//! The verbs of the group `delegate`.

pub(crate) mod budget_status;
pub(crate) mod consult;
pub(crate) mod models_list;
pub(crate) mod task_answer;
pub(crate) mod task_start;
pub(crate) mod web_browse;
pub(crate) mod web_budget;
pub(crate) mod web_fetch;
pub(crate) mod web_search;
