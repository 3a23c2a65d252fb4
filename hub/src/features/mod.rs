//! What the hub does beyond passing a call on. Each feature owns its state.

pub(crate) mod add_plan;
pub(crate) mod askpass;
pub(crate) mod classifier;
pub(crate) mod delegation;
pub(crate) mod doctor;
pub(crate) mod drain;
pub(crate) mod field_notes;
pub(crate) mod front_ends;
pub(crate) mod github_account;
pub(crate) mod landing;
pub(crate) mod mail;
pub(crate) mod moving;
pub(crate) mod placement;
pub(crate) mod remote_workspace;
pub(crate) mod repos;
pub(crate) mod targets;
pub(crate) mod team;
pub(crate) mod tier;
