pub(crate) mod delete;
pub(crate) mod deleted_branches;
pub(crate) mod land;
pub(crate) mod r#move;
pub(crate) mod publish;
