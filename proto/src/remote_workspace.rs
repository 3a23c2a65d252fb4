//! What `rx`, the hub and the node agree on for a task whose agent and files are on two machines.

use std::time::Duration;

use tonic::Streaming;

use crate::pb::exec_input::Input;
use crate::pb::{self, AddRequest};
use crate::{Code, Error, Result};

/// The file in a link folder that says where it leads.
pub const LINK_FILE: &str = ".rove-remote.json";
/// Names the link folder to the programs of its task.
pub const LINK_VARIABLE: &str = "ROVE_LINK_DIR";
/// How many pieces of a command's input may be on their way at once.
pub const STDIN_WINDOW: usize = 8;
pub const CHUNK_BYTES: usize = 64 << 10;
/// How often a hub tells a node that a command's caller is still there.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

impl AddRequest {
    /// The flag, if any, that needs the engine to be where the files are.
    pub fn flag_against_workspace_on(&self) -> Option<&'static str> {
        let rivals = [
            ("--engine-there", self.engine_there),
            ("--count", self.count.is_some()),
            ("--agents", self.agents.is_some()),
            ("--fork", self.fork.is_some()),
            ("--no-worktree", self.no_worktree),
            ("--isolate-in", self.isolate_in.is_some()),
            ("--worktree-only", self.worktree_only),
            ("--workspace", self.workspace.is_some()),
            ("--tier", self.tier.is_some()),
            ("--land", self.land),
            ("--publish", self.publish),
            ("--time-limit", self.time_limit.is_some()),
            ("--retries", self.retries.is_some()),
            ("a second --repo", self.repo.len() > 1),
        ];
        rivals.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

impl From<Input> for pb::ExecInput {
    fn from(input: Input) -> Self {
        Self { input: Some(input) }
    }
}

/// The first input of a `Run`.
pub async fn first_input(input: &mut Streaming<pb::ExecInput>) -> Result<pb::ExecStart> {
    match input.message().await?.and_then(|first| first.input) {
        Some(Input::Start(start)) => Ok(start),
        _ => Err(Error::new(Code::BadFlag, "a command begins with `start`")),
    }
}
