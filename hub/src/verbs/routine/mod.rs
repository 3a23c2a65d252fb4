pub(crate) mod routine_create;
pub(crate) mod routine_delete;
pub(crate) mod routine_update;
