//! One machine's truth: its tasks, git, terminals and engines.
//!
//! Imports point one way: `server` and `verbs`, then `delegation`, `task`, `session`, `sandbox` and `engine`, then
//! `store`, `workspace`, `git`, `jail`, `forge` and `pty`. A node never calls another node.

mod api;
mod features;
mod model;
mod store;
mod tasks;

use std::path::PathBuf;
use std::time::Duration;

use rove_engines::history;
use rove_git::{Git, github};
use rove_os::Environment;
use rove_os::environment::Login;
use rove_proto::ids::{RequestId, RoutineId, TaskId};
use rove_proto::pb;
use rove_runtime::Home;
use rove_runtime::locks::Locks;

pub use self::api::startup::run;
pub use self::api::verbs::OFFLINE;
pub use self::api::{export, stdio_proxy as proxy};
pub use self::features::research::markdown;
pub use rove_engines::shadowed_engines;
pub use rove_os::sandbox::inside as in_sandbox;
pub use rove_os::sweep;
pub use rove_pty as pty;

/// Everything that the daemon's parts share. There is one, and it lives as long as the process.
struct Node {
    home: Home,
    hostname: String,
    store: store::Store,
    host: tasks::host::Host,
    login: Login,
    histories: history::Histories,
    outbox: tasks::outbox::Outbox,
    shared_notes: tasks::notes::Shared,
    ticks: tasks::session::Ticks,
    repo_cache: api::vitals::RepoCache,
    device_flow: github::DeviceFlow,
    plugins: features::plugins::Plugins,
    tokens: features::row_tokens::Tokens,
    audience: features::front_ends::Audience,
    sandboxes: tasks::sandbox::Sandboxes,
    delegations: features::delegation::Live,
    favours: features::delegation::github_requests::Favours,
    deleted: tasks::deletion::Recent,
    unstored: tasks::checkpoints::Unstored,
    // Taken in this order.
    request_locks: Locks<RequestId>,
    /// Held through a run.
    routine_locks: Locks<RoutineId>,
    /// Held while a task's worktree or engine is being changed.
    task_locks: Locks<TaskId>,
    /// By the task that owns the folder. Held while a checkpoint is stored, and by whatever must not meet one.
    checkpoint_locks: Locks<TaskId>,
    /// Held from a paste until the engine has taken it.
    tab_locks: Locks<model::TabKey>,
    /// By the folder that is being cloned into.
    clone_locks: Locks<PathBuf>,
    /// Held while turns are read from one.
    transcript_locks: Locks<PathBuf>,
}

impl Node {
    /// Git as a caller with these variables would run it.
    async fn git(&self, caller: &[pb::Variable]) -> Git {
        self.git_in(&self.environment(caller).await)
    }

    async fn environment(&self, caller: &[pb::Variable]) -> Environment {
        self.login.under(&self.home, Duration::MAX, caller, rove_runtime::ssh_agent::Check::Listens).await
    }

    fn git_in(&self, environment: &Environment) -> Git {
        Git::new(environment.variables(), self.git_fence())
    }

    fn git_fence(&self) -> PathBuf {
        self.home.state("git.lock")
    }
}
