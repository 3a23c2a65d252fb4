//! Starts the node, and stops it.

use rove_os::sweep;
use rove_runtime::background;
use rove_runtime::daemon::{self, Daemon};
use rove_runtime::prelude::*;

use super::dispatcher::Dispatcher;
use super::sandboxes::Sandboxes;
use super::server::{Origin, Server};
use super::vitals::RepoCache;
use super::{recovery, services, verbs};
use crate::features::landing_queue::held_refs;
use crate::features::{Features, jobs, pull_requests, routines, work_queue};
use crate::store::Store;
use crate::tasks::host::PtyClient;
use crate::tasks::{Core, checkpoints, landed, repos, session};

/// Runs the node until it is told to stop. Returns at once if another is running for this home.
pub async fn run(home: Home) -> Result<()> {
    let Some(claim) = Daemon::Node.claim(&home)? else { return Ok(()) };
    let core = leak(Core::new(home.clone(), Store::open(&home).await?, PtyClient::new(&home)));
    let features = leak(Features::new(core));
    let verbs = leak(verbs::router(features));
    let dispatcher = |origin| Dispatcher { server: Server { core, origin }, verbs };
    let sandboxes = leak(Sandboxes::new(core, dispatcher(Origin::ThisMachine)));
    core.host.serve_sandboxes_with(sandboxes);
    core.store.subscribe(&features.plugins);

    rove_git::worktree::trash::empty(&home).await;
    // A shell can take a second to start, which the first `add` should not have to wait for.
    tokio::spawn(core.login.get(Duration::MAX));
    let _commands = sweep::resume(&home).await?;
    if sweep::has_old_git_writes().await {
        tokio::spawn(core.wait_for_old_git());
    }
    core.host.renew().await;
    if let Err(cause) = features.plugins.reload().await {
        tracing::warn!("no plugin's hooks run: {cause}");
    }
    checkpoints::load_copies(core).await;
    session::follow_running(core);
    recovery::start(core, features).await?;
    sandboxes.serve_running().await;
    routines::start(&features.routines);
    features.landing_queues.wake();
    held_refs::sweep(core);
    background::spawn("jobs", move || jobs::supervise(core));
    tokio::spawn(repos::renamed::note_known_paths(core));
    background::spawn("checkpoints", move || checkpoints::follow_turns(core));
    background::spawn("pull requests", move || pull_requests::follow_pulls(core));
    background::spawn("landed tasks", move || landed::follow_commits(core));

    let known_repos = leak(RepoCache::default());
    let serve = |listener, origin| {
        let dispatcher = dispatcher(origin);
        let services = services::routes(dispatcher.server, features, known_repos);
        rpc::serve(listener, services, move |incoming| dispatcher.serve_verb(incoming))
    };
    // `rove node proxy` relies on the remote socket existing once the local one does.
    let remote = claim.listen(&home.socket(daemon::REMOTE_SOCKET))?;
    let local = claim.listen(&Daemon::Node.socket(&home))?;
    background::spawn("hub for the queues", move || work_queue::keep_hub_running(core, &features.landing_queues));
    let ended = tokio::select! {
        failed = serve(local, Origin::ThisMachine) => failed,
        failed = serve(remote, Origin::AnotherMachine) => failed,
        stopped = daemon::terminated() => stopped,
    };
    features.plugins.shut_down().await;
    core.store.settle().await;
    ended
}

/// Makes a value live as long as the process.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
