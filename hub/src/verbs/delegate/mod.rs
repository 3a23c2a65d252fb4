//! The verbs of the group `delegate`.

pub(crate) mod consult;
pub(crate) mod task_answer;
pub(crate) mod task_start;
