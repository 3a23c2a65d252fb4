//! Starts the node, and stops it.

use std::time::Duration;

use rove_git::{repo, worktree};
use rove_os::environment::Login;
use rove_os::sweep;
use rove_proto::Result;
use rove_runtime::Home;
use rove_runtime::daemon::{self, Daemon};
use rove_runtime::locks::Locks;

use crate::api::server::{self, Origin};
use crate::features::{self, delegation, routines};
use crate::tasks::{self, repos, requests, sandbox, session};
use crate::{Node, store};

/// Runs the node until it is told to stop. Returns at once if another is running for this home.
pub async fn run(home: Home) -> Result<()> {
    let Some(claim) = Daemon::Node.claim(&home)? else { return Ok(()) };
    let node: &Node = Box::leak(Box::new(Node {
        hostname: daemon::hostname(),
        store: store::Store::open(&home).await?,
        host: tasks::host::Host::new(&home),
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
    worktree::trash::empty(&node.home).await;
    // A shell can take a second to start, which the first `add` should not have to wait for.
    tokio::spawn(node.login.get(Duration::MAX));
    let _commands = sweep::resume(&node.home).await?;
    if sweep::has_old_git_writes().await {
        tokio::spawn(async move { repo::wait_for_orphans(&node.git_fence()).await });
    }
    node.host.renew().await;
    if let Err(cause) = node.plugins.reload(node).await {
        tracing::warn!("no plugin's hooks run: {cause}");
    }
    tasks::checkpoints::resume(node).await;
    session::resume(node);
    delegation::resume(node).await?;
    sandbox::resume(node).await;
    requests::recover(node).await?;
    routines::resume(node).await?;
    tokio::spawn(repos::renamed::note_known_paths(node));
    rove_runtime::background::spawn("checkpoints", move || tasks::checkpoints::follow_turns(node));
    rove_runtime::background::spawn("pull requests", move || features::pull_requests::follow_pulls(node));
    rove_runtime::background::spawn("landed tasks", move || tasks::landed::follow_commits(node));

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
