pub(crate) mod github_apply;
pub(crate) mod github_sync;
pub(crate) mod pr_attach;
pub(crate) mod update;
