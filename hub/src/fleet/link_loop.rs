//! Keeps a link up: dials, follows the node's tasks and vitals, runs the subscribers, and dials again after a loss.

use std::convert::Infallible;

use futures_util::stream::FuturesUnordered;
use rove_runtime::background::{Pauses, supervise};
use rove_runtime::prelude::*;
use tokio::time::Instant;
use tonic::Status;

use super::{Connection, Fleet, Link};
use crate::dial::{LinkError, Route};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Keeps a node that dies on every connection from being restarted in a tight loop.
const PAUSE_AFTER_DROP: Duration = Duration::from_millis(10);
/// How soon a stream that the node refused is asked for again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// The kernel updates the load average this often.
const VITALS_PERIOD: Duration = Duration::from_secs(5);
const VITALS_DEBOUNCE: Duration = Duration::from_millis(200);

impl Link {
    /// `opened` is used in place of the first dial.
    pub(super) fn start(self, fleet: &'static Fleet, opened: Option<Connection>) -> Arc<Self> {
        *self.adopted.lock() = opened;
        let link = Arc::new(self);
        let own = link.clone();
        tokio::spawn(async move { own.ended.run_until_cancelled(supervise("link", || own.keep_up(fleet))).await });
        link
    }

    pub(crate) fn end(&self) {
        self.ended.cancel();
        let removed = Error::new(Code::UnknownMachine, format!("the machine {} has been removed", self.alias));
        self.go_offline(removed.into());
    }

    async fn keep_up(self: &Arc<Self>, fleet: &'static Fleet) {
        let mut pauses = Pauses::new(FIRST_PAUSE, LONGEST_PAUSE);
        let mut pause = Duration::ZERO;
        loop {
            let opened = tokio::select! {
                biased;
                connection = self.next_adopted() => Ok(connection),
                dialled = self.dial_after(fleet, pause) => dialled,
            };
            let failure = match opened {
                Ok(connection) => self.serve(fleet, Arc::new(connection)).await.into(),
                Err(failure) => failure,
            };
            let before = self.status();
            if before.failure.as_ref() != Some(&failure) {
                tracing::warn!(machine = self.alias, "offline: {}", failure.error);
            }
            self.go_offline(failure);
            fleet.changed.send_replace(());
            if before.connection.is_some() {
                self.status.send_modify(|status| status.drops += 1);
                sleep(PAUSE_AFTER_DROP).await;
                pauses.reset();
                pause = Duration::ZERO;
            } else {
                self.status.send_modify(|status| status.failed_attempts += 1);
                pause = pauses.next_pause();
            }
        }
    }

    async fn next_adopted(&self) -> Connection {
        loop {
            if let Some(connection) = self.adopted.lock().take() {
                return connection;
            }
            self.has_adopted.notified().await;
        }
    }

    async fn dial_after(&self, fleet: &'static Fleet, pause: Duration) -> Result<Connection, LinkError> {
        if !pause.is_zero() {
            let _ = timeout(pause, self.wanted.notified()).await;
        }
        match &self.route {
            Some(Route::Beyond { through, alias }) => fleet.dial_beyond(through, alias).await,
            _ => (fleet.dialer)(self).await,
        }
    }

    /// Follows the node until the connection is lost, and returns the cause.
    async fn serve(self: &Arc<Self>, fleet: &Fleet, connection: Arc<Connection>) -> Error {
        let mut subscribers: FuturesUnordered<_> =
            fleet.subscribers.lock().iter().map(|follow| follow(self.clone(), connection.clone())).collect();
        let cause = tokio::select! {
            biased;
            cause = connection.closed.clone() => cause,
            status = self.keep_mirror(fleet, &connection) => status.message().to_owned(),
            never = self.follow_vitals(fleet, &connection) => match never {},
            Some(status) = subscribers.next() => status.message().to_owned(),
        };
        Error::new(self.code_for_silence(), format!("the link was lost: {cause}"))
    }

    fn go_online(&self, connection: &Arc<Connection>) {
        if !self.is_online() {
            tracing::info!(machine = self.alias, "online");
            self.status.send_modify(|status| {
                status.connection = Some(connection.clone());
                (status.failure, status.opening_since) = (None, None);
            });
        }
    }

    fn go_offline(&self, failure: LinkError) {
        self.status.send_modify(|status| {
            let is_redialled = status.connection.take().is_some() && !self.ended.is_cancelled();
            status.opening_since = is_redialled.then(Instant::now);
            status.failure = Some(failure);
        });
    }

    /// A change among the tasks may mean a new repository or a free slot, so it also causes a reading.
    async fn follow_vitals(&self, fleet: &Fleet, connection: &Connection) -> Infallible {
        let mut changes = self.mirror.subscribe();
        loop {
            let _ = self.read_vitals(connection).await;
            fleet.measured.send_replace(());
            if timeout(VITALS_PERIOD, changes.changed()).await.is_ok() {
                sleep(VITALS_DEBOUNCE).await;
                changes.mark_unchanged();
            }
        }
    }

    /// Returns when the link fails. A node that only refuses to show its tasks still takes other calls.
    async fn keep_mirror(&self, fleet: &Fleet, connection: &Arc<Connection>) -> Status {
        loop {
            let Err(status) = self.follow_tasks(fleet, connection).await;
            let Some(refusal) = Error::carried_by(&status).filter(|_| !self.is_local()) else { return status };
            if self.mirror.send_if_modified(|mirror| mirror.withheld.replace(refusal).is_none()) {
                fleet.changed.send_replace(());
            }
            self.go_online(connection);
            sleep(REFUSAL_PAUSE).await;
        }
    }

    async fn follow_tasks(&self, fleet: &Fleet, connection: &Arc<Connection>) -> Result<Infallible, Status> {
        let mut stream = connection.node().follow_tasks(pb::FollowTasksRequest {}).await?.into_inner();
        while let Some(changes) = stream.message().await? {
            // The changes are stored first, so that whatever a caller has been shown is still known after a restart.
            if let Err(cause) = self.store_changes(fleet, &changes).await {
                tracing::warn!(machine = self.alias, "cannot store the mirror: {cause}");
            }
            let complete = changes.complete;
            self.mirror.send_modify(|mirror| mirror.apply(changes));
            if complete {
                self.go_online(connection);
            }
            fleet.changed.send_replace(());
        }
        Err(Status::unavailable("the node stopped"))
    }

    async fn store_changes(&self, fleet: &Fleet, changes: &pb::TaskChanges) -> Result<()> {
        if self.is_local() {
            // A task that has moved away still gets messages from its workers.
            for task in changes.removed.iter().filter(|task| !self.read_mirror(|mirror| mirror.is_moving(task))) {
                fleet.store.forget_dispatches(task).await?;
            }
        } else if changes.complete || !changes.tasks.is_empty() || !changes.removed.is_empty() {
            fleet.store.update_mirror(&self.alias, changes.clone()).await?;
        }
        Ok(())
    }
}
