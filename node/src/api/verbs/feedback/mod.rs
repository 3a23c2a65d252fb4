//! The verbs of the group `feedback`.

pub(crate) mod feedback;
