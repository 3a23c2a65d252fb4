//! The verbs of the group `create`.

pub(crate) mod add;
