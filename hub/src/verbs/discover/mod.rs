//! The verbs of the group `discover`.

pub(crate) mod machines;
