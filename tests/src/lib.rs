//! The test fleet: throw-away machines that are driven through the `rove` executable and nothing else.
//!
//! A test starts from [`Machine::new`], which has a home, a repository and a scripted engine of its own. When the last
//! handle is dropped the daemons are stopped, and the test fails if any process outlives them. With
//! `ROVE_TESTS_KEEP` set, the scratch folder is kept for a look.

mod browser;
mod builds;
mod call;
mod checkout;
mod confine;
mod executables;
mod fake_github;
mod fleet;
mod gate;
mod json;
mod link;
mod machine;
mod mcp;
mod mock_kubernetes;
mod mock_model;
mod mock_site;
mod nomad;
pub mod process;
mod real_engines;
mod sandbox;
pub mod script;
mod small_disk;
mod socket;
mod sshd;
mod task;
mod team;
mod terminal;
pub mod wait;
mod web;

pub use browser::Browser;
pub use call::{Call, Output, Running, quote};
pub use checkout::Checkout;
pub use executables::{cached, tool};
pub use fake_github::{FakeGithub, GhBuild, Hold, MergeRules};
pub use gate::Gate;
pub use json::{Json, assert_has, assert_mentions};
pub use machine::Machine;
pub use mcp::Mcp;
pub use mock_kubernetes::MockKubernetes;
pub use mock_model::MockModel;
pub use mock_site::{MockSite, Request, Response};
pub use nomad::Nomad;
pub use sandbox::MODEL_KEY;
pub use serde_json::{Value, json};
pub use small_disk::SmallDisk;
pub use socket::Socket;
pub use sshd::Sshd;
pub use task::Task;
pub use team::{Page, Team, Visitor};
pub use terminal::Terminal;
pub use web::{Bridge, Web};
