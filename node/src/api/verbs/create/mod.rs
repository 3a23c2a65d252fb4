pub(crate) mod add;
pub(crate) mod add_batch;
pub(crate) mod init_approve;
pub(crate) mod open_dir;
pub(crate) mod work_edit;
pub(crate) mod work_pause;
pub(crate) mod work_resume;
