//! The verbs of the group `lifecycle`.

pub(crate) mod delete;
pub(crate) mod deleted_branches;
pub(crate) mod land;
pub(crate) mod landing_turns;
pub(crate) mod publish;
