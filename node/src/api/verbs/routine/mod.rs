pub(crate) mod routine_create;
pub(crate) mod routine_delete;
pub(crate) mod routine_list;
pub(crate) mod routine_respond;
pub(crate) mod routine_run_now;
pub(crate) mod routine_runs;
pub(crate) mod routine_update;
