pub(crate) mod delete;
pub(crate) mod deleted_branches;
mod enqueue;
pub(crate) mod land;
pub(crate) mod land_approve;
pub(crate) mod land_cancel;
pub(crate) mod land_pull;
pub(crate) mod r#move;
pub(crate) mod publish;
