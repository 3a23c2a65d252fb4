pub(crate) mod add;
pub(crate) mod init_approve;
pub(crate) mod open_dir;
