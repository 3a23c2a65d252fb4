pub(crate) mod archive;
pub(crate) mod delete;
pub(crate) mod land;
pub(crate) mod publish;
pub(crate) mod sync;
pub(crate) mod unarchive;
