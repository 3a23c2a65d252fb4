pub(crate) mod github_apply;
pub(crate) mod github_login;
pub(crate) mod github_logout;
pub(crate) mod github_sync;
pub(crate) mod pr_attach;
pub(crate) mod todo;
pub(crate) mod update;
