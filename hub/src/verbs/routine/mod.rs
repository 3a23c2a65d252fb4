//! The verbs of the group `routine`.

pub(crate) mod routine_create;
