pub(crate) mod add;
pub(crate) mod add_batch;
mod queueing;
pub(crate) mod work_edit;
