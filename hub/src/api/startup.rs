//! Starts the hub: opens the store, subscribes the features to the links, resumes open operations, and serves.

use std::future::ready;
use std::sync::atomic::Ordering;

use rove_runtime::background;
use rove_runtime::daemon::{self, Daemon};
use rove_runtime::operations::Recovery;
use rove_runtime::prelude::*;
use tokio_util::task::TaskTracker;

use super::hub_service::{self, HubService};
use super::{Hub, socket};
use crate::features::landing::pending_cleanup::PendingCleanup;
use crate::features::remote_workspace::checkpoints;
use crate::features::team::github_relay;
use crate::features::{Features, field_notes, github_account, leak, mail};
use crate::fleet::Fleet;
use crate::store::Store;
use crate::verbs::Verbs;

/// How long the JSON socket's clients have to read their last frames.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// Runs the hub until it is told to stop. Returns at once if another is running for this home.
pub async fn run(home: Home) -> Result<()> {
    let Some(claim) = Daemon::Hub.claim(&home)? else { return Ok(()) };
    let fleet = leak(Fleet::new(home.clone(), Store::open(&home).await?));
    let features = Features::new(fleet);
    let Features { budget, drains, front_ends, mover, queues, remote_workspaces, team, .. } = features;
    let hub = leak(Hub::new(fleet, front_ends, Verbs::new(features)));

    fleet.subscribe(move |link, connection| front_ends.present_to(link, connection));
    fleet.subscribe(move |_, connection| mail::carry(fleet, connection));
    fleet.subscribe(move |link, connection| field_notes::keep_current(fleet, link, connection));
    fleet.subscribe(move |link, connection| github_account::share_sign_ins(fleet, link, connection));
    fleet.subscribe(move |link, connection| queues.follow(link, connection));
    fleet.subscribe(move |link, _| fleet.keep_looking_beyond(link));
    let recovery = Recovery::default()
        .on(move |plan| ready(mover.finish(plan)))
        .on(move |worktree| ready(remote_workspaces.settle(worktree)))
        .on(move |cleanup: PendingCleanup| ready(cleanup.finish(fleet)))
        .on(move |relay| ready(github_relay::run(team, relay)));

    rove_runtime::ssh_agent::note_own(&home).await;
    recovery.start(&fleet.store.0).await?;
    // Links come up without being asked for, since a worker's message may be waiting on any of them.
    fleet.local();
    if let Err(cause) = fleet.remotes().await {
        tracing::warn!("no machine is linked: {cause}");
    }
    background::spawn("checkpoints", move || checkpoints::checkpoint_each(fleet));
    background::spawn("queues", move || queues.run());
    background::spawn("drains", move || drains.run());

    // The JSON socket opens first, since a client of the other socket may be told of it.
    let json = claim.listen(&home.socket(daemon::JSON_SOCKET))?;
    let listener = claim.listen(&Daemon::Hub.socket(&home))?;
    let service = HubService { hub, askpass: leak(Default::default()), budget, drains, team };
    let clients = TaskTracker::new();
    let ended = tokio::select! {
        failed = hub_service::serve(service, listener) => failed,
        () = socket::serve(hub, json, &clients) => Ok(()),
        () = hub.stopping.cancelled() => Ok(()),
        stopped = daemon::terminated() => stopped,
    };
    // Only a killed hub leaves its socket behind, which tells a stream's client to start another hub.
    let _ = tokio::fs::remove_file(Daemon::Hub.socket(&home)).await;
    hub.stopping.cancel();
    clients.close();
    let _ = timeout(SHUTDOWN_TIMEOUT, clients.wait()).await;
    if hub.stops_node.load(Ordering::Relaxed) {
        // The link ends first, or it would start the node again.
        fleet.local().end();
        Daemon::Node.stop(&home).await?;
    }
    fleet.store.0.settle().await;
    ended
}
