//! One machine's truth: its tasks, git, terminals and engines.
//!
//! Imports point one way: `server` and `verbs`, then `delegation`, `task`, `session`, `sandbox` and `engine`, then
//! `store`, `workspace`, `git`, `jail`, `forge` and `pty`. A node never calls another node.

mod allowlist;
mod board;
mod command;
mod delegation;
mod diagnostics;
mod doctor;
mod engine;
mod environment;
mod events;
mod exec;
pub mod export;
mod follow;
mod forge;
mod forge_service;
mod front;
mod git;
mod history;
mod inbound;
mod jail;
mod journal;
mod mail;
mod model;
mod moving;
mod notes;
mod original;
mod plugins;
pub mod proxy;
pub mod pty;
mod repoint;
mod repos;
mod research;
mod routine;
mod sandbox;
mod server;
mod session;
mod split;
mod store;
mod supervision;
pub mod sweep;
mod task;
mod tokens;
mod turns;
mod verbs;
mod view;
mod vitals;
mod workspace;

use std::path::PathBuf;
use std::time::Duration;

use rove_proto::ids::{RequestId, RoutineId, TaskId};
use rove_proto::{Result, pb};
use rove_runtime::Home;
use rove_runtime::daemon::{self, Daemon};
use rove_runtime::locks::Locks;

pub use engine::shadowed_engines;
use environment::{Environment, Login};
use git::Git;
pub use jail::inside as in_sandbox;
pub use research::markdown;
use server::Origin;
pub use verbs::OFFLINE;

/// Everything that the daemon's parts share. There is one, and it lives as long as the process.
struct Node {
    home: Home,
    hostname: String,
    store: store::Store,
    host: session::Host,
    login: Login,
    histories: history::Histories,
    outbox: mail::Outbox,
    shared_notes: notes::Shared,
    ticks: session::Ticks,
    repo_cache: vitals::RepoCache,
    device_flow: forge::DeviceFlow,
    plugins: plugins::Plugins,
    tokens: tokens::Tokens,
    audience: front::Audience,
    sandboxes: sandbox::Sandboxes,
    delegations: delegation::Live,
    favours: delegation::favours::Favours,
    deleted: task::deletion::Recent,
    unstored: task::checkpoints::Unstored,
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

/// Runs the node until it is told to stop. Returns at once if another is running for this home.
pub async fn run(home: Home) -> Result<()> {
    let Some(claim) = Daemon::Node.claim(&home)? else { return Ok(()) };
    let node: &Node = Box::leak(Box::new(Node {
        hostname: daemon::hostname(),
        store: store::Store::open(&home).await?,
        host: session::Host::new(&home),
        login: Login::default(),
        histories: Default::default(),
        outbox: Default::default(),
        shared_notes: Default::default(),
        ticks: Default::default(),
        request_locks: Locks::default(),
        routine_locks: Locks::default(),
        task_locks: Locks::default(),
        unstored: Default::default(),
        checkpoint_locks: Locks::default(),
        deleted: Default::default(),
        tab_locks: Locks::default(),
        clone_locks: Locks::default(),
        transcript_locks: Locks::default(),
        repo_cache: Default::default(),
        device_flow: Default::default(),
        plugins: Default::default(),
        tokens: Default::default(),
        audience: Default::default(),
        sandboxes: Default::default(),
        delegations: Default::default(),
        favours: Default::default(),
        home,
    }));
    workspace::trash::empty(&node.home).await;
    // A shell can take a second to start, which the first `add` should not have to wait for.
    tokio::spawn(node.login.get(Duration::MAX));
    let _commands = sweep::resume(&node.home).await?;
    if sweep::has_old_git_writes().await {
        tokio::spawn(async move { git::wait_for_orphans(&node.git_fence()).await });
    }
    node.host.renew().await;
    if let Err(cause) = node.plugins.reload(node).await {
        tracing::warn!("no plugin's hooks run: {cause}");
    }
    task::checkpoints::resume(node).await;
    session::resume(node);
    delegation::resume(node).await?;
    sandbox::resume(node).await;
    journal::recover(node).await?;
    routine::resume(node).await?;
    tokio::spawn(repos::renamed::note_known_paths(node));
    rove_runtime::background::spawn("checkpoints", move || task::checkpoints::follow_turns(node));
    rove_runtime::background::spawn("pull requests", move || task::polling::follow_pulls(node));
    rove_runtime::background::spawn("landed tasks", move || task::landed::follow_commits(node));

    // The proxy counts on the remote socket being there once the local one is.
    let remote = claim.listen(&node.home.socket(daemon::REMOTE_SOCKET))?;
    let local = claim.listen(&Daemon::Node.socket(&node.home))?;
    let ended = tokio::select! {
        failed = server::serve(node, local, Origin::ThisMachine) => failed,
        failed = server::serve(node, remote, Origin::AnotherMachine) => failed,
        stopped = daemon::terminated() => stopped,
    };
    node.plugins.shut_down(node).await;
    node.store.settle().await;
    ended
}
