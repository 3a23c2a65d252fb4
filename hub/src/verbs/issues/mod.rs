//! The verbs of the group `issues`.

pub(crate) mod issue_update;
