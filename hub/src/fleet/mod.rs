//! The machines, the links to them, and the mirrors of their tasks.

pub(crate) mod connection;
pub(crate) mod link;
pub(crate) mod mirror;
pub(crate) mod registry;
pub(crate) mod repo_ids;
pub(crate) mod resend;
