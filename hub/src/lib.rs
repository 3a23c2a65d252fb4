//! The hub: sends each call to the machine that it concerns, and answers for the fleet.
//!
//! It owns no task and opens no terminal, so restarting it can end nothing.

mod api;
mod call;
mod dial;
mod features;
mod fleet;
mod store;
mod verbs;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rove_proto::{Result, time};
use rove_runtime::Home;
use rove_runtime::daemon::{self, Daemon};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::fleet::link::{LOCAL, Link};

pub use self::api::mcp::serve_mcp_on_stdio;
pub use self::fleet::registry::{PipedMachine, aliases, piped_machines};

/// How long the JSON socket's clients have to read their last frames.
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(500);

/// Everything that the daemon's parts share. There is one, and it lives as long as the process.
struct Hub {
    home: Home,
    started: Instant,
    started_at: i64,
    store: store::Store,
    local: OnceLock<Arc<Link>>,
    links: tokio::sync::Mutex<fleet::registry::Links>,
    questions: features::askpass::Questions,
    ledger: features::placement::Ledger,
    joins: features::remote_workspace::pending_worktree::Joins,
    mover: features::moving::Mover,
    /// Held from a reservation until its node has answered.
    starts: rove_runtime::locks::Locks<rove_proto::ids::TaskId>,
    /// Held through a `land --here`.
    landings: rove_runtime::locks::Locks<rove_proto::ids::TaskId>,
    team: features::team::Shared,
    calls: api::metrics::Calls,
    /// Lines of progress, each with its call. A follower that falls behind misses some.
    progress: tokio::sync::broadcast::Sender<(rove_proto::ids::RequestId, String)>,
    /// Each attached person holds a clone.
    viewers: Arc<()>,
    /// Marked when a mirror, a link or the active task has changed.
    changed: tokio::sync::watch::Sender<()>,
    /// Marked when a machine's vitals have been read.
    measured: tokio::sync::watch::Sender<()>,
    audience: features::front_ends::Audience,
    stopping: CancellationToken,
    takes_node_along: AtomicBool,
    /// Those of the JSON socket.
    clients: TaskTracker,
}

impl Hub {
    fn local(&'static self) -> &'static Arc<Link> {
        self.local.get_or_init(|| Link::start(self, LOCAL, None, None, Vec::new(), None))
    }

    async fn set_active_task(&self, task: Option<String>) -> Result<()> {
        self.store.set_active_task(task).await.map(|()| self.changed.send_replace(()))
    }

    /// As `rove daemon stop` does.
    fn stop_with_node(&self) {
        self.takes_node_along.store(true, Ordering::Relaxed);
        self.stopping.cancel();
    }
}

/// The line for stderr of a call that leaves these machines out. `None` if there are none.
pub fn only_this_machine(others: &[String]) -> Option<String> {
    (!others.is_empty()).then(|| format!("rove: this covers this machine only; --machine asks {}", others.join(" or ")))
}

/// Runs the hub until it is told to stop. Returns at once if another is running for this home.
pub async fn run(home: Home) -> Result<()> {
    let Some(claim) = Daemon::Hub.claim(&home)? else { return Ok(()) };
    let hub: &Hub = Box::leak(Box::new(Hub {
        started: Instant::now(),
        started_at: time::now(),
        store: store::Store::open(&home).await?,
        local: OnceLock::new(),
        links: Default::default(),
        questions: Default::default(),
        ledger: Default::default(),
        joins: Default::default(),
        mover: Default::default(),
        starts: Default::default(),
        landings: Default::default(),
        team: Default::default(),
        calls: Default::default(),
        progress: tokio::sync::broadcast::Sender::new(64),
        viewers: Arc::new(()),
        changed: Default::default(),
        measured: Default::default(),
        audience: Default::default(),
        stopping: Default::default(),
        takes_node_along: Default::default(),
        clients: Default::default(),
        home,
    }));
    rove_runtime::ssh_agent::note_own(&hub.home).await;
    hub.local();
    // Links come up without being asked for, since a worker's message may be waiting on any of them.
    if let Err(cause) = hub.machines().await {
        tracing::warn!("no machine is linked: {cause}");
    }
    features::remote_workspace::pending_worktree::recover(hub).await?;
    features::landing::pending_cleanup::recover(hub).await?;
    rove_runtime::background::spawn("checkpoints", move || {
        features::remote_workspace::checkpoints::checkpoint_each(hub)
    });
    rove_runtime::background::spawn("moves", move || features::moving::keep_moving(hub));
    features::team::github_relay::resume(hub).await?;
    // First, since whoever has reached the other socket may have been told of this one.
    let json = claim.listen(&hub.home.socket(daemon::JSON_SOCKET))?;
    let listener = claim.listen(&Daemon::Hub.socket(&hub.home))?;
    let ended = tokio::select! {
        failed = api::hub_service::serve(hub, listener) => failed,
        () = api::socket::serve(hub, json) => Ok(()),
        () = hub.stopping.cancelled() => Ok(()),
        stopped = daemon::terminated() => stopped,
    };
    // A hub that was killed leaves its socket. By that a stream's client knows whether to start another.
    let _ = tokio::fs::remove_file(Daemon::Hub.socket(&hub.home)).await;
    hub.stopping.cancel();
    hub.clients.close();
    let _ = timeout(FAREWELL_TIMEOUT, hub.clients.wait()).await;
    if hub.takes_node_along.load(Ordering::Relaxed) {
        // The link would start it again.
        hub.local().end();
        Daemon::Node.stop(&hub.home).await?;
    }
    hub.store.settle().await;
    ended
}
