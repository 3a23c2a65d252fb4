pub(crate) mod backlog;
pub(crate) mod issue_create;
pub(crate) mod issue_delete;
pub(crate) mod issue_update;
