//! GitHub, which a node reaches through `gh` and in no other way.

pub(crate) mod account;
mod api;
pub(crate) mod checks;
mod gh;
pub(crate) mod issues;
pub(crate) mod lookup;
mod place;
pub(crate) mod pull_request;
pub(crate) mod pulls;
pub(crate) mod reviews;
mod sign_in;
pub(crate) mod status;

pub(crate) use api::Refusal;
pub(crate) use gh::Gh;
pub(crate) use place::{Fork, Place, Remotes};
pub(crate) use sign_in::{Audience, DeviceFlow};

const HOST: &str = "github.com";
