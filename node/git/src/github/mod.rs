//! Talks to GitHub. A node does that only through `gh`.

pub mod account;
mod api;
mod auto_merge;
pub mod checks;
mod gh;
pub mod issues;
pub mod lookup;
pub mod pull_request;
pub mod pulls;
mod remotes;
pub mod reviews;
mod sign_in;
pub mod status;

pub use self::api::ApiError;
pub use self::gh::Gh;
pub use self::remotes::{ForkBranch, GithubRepo, Remotes};
pub use self::sign_in::{DeviceFlow, Recipients};

const HOST: &str = "github.com";
