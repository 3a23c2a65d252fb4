//! One machine as callers see it: the state of its connection, the mirror of its tasks, and its vitals.

use rove_runtime::prelude::*;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Connection;
use super::mirror::{FilesAt, Mirror, Side};
use crate::dial::{LinkError, Route};

/// How long a call waits for a link that is down.
pub(crate) const LINK_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a read waits for a link that is opening, counted from when the link began to open.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const MIRROR_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Link {
    pub alias: String,
    /// `None` for this machine.
    pub route: Option<Route>,
    /// The host's name when the machine was registered.
    pub hostname: Option<String>,
    pub(super) status: watch::Sender<LinkStatus>,
    pub(super) mirror: watch::Sender<Mirror>,
    /// `None` until the node has been asked. The reading is empty if the node gave none.
    vitals: watch::Sender<Option<Arc<VitalsReading>>>,
    /// Cuts short the pause between attempts to dial.
    pub(super) wanted: Notify,
    /// A connection that was opened with a person's help, to be used in place of the next dial.
    pub(super) adopted: parking_lot::Mutex<Option<Connection>>,
    pub(super) has_adopted: Notify,
    pub(super) ended: CancellationToken,
}

#[derive(Clone, Default)]
pub(crate) struct LinkStatus {
    pub connection: Option<Arc<Connection>>,
    /// Why there is no connection. During the first attempt there is neither.
    pub failure: Option<LinkError>,
    pub failed_attempts: u64,
    /// How often a connection has been lost.
    pub drops: u64,
    /// Set during the first attempt, and during the first after each drop.
    pub(super) opening_since: Option<Instant>,
}

impl LinkStatus {
    fn other_than(&self, failed: Option<&Arc<Connection>>) -> Option<Arc<Connection>> {
        self.connection.clone().filter(|open| failed.is_none_or(|failed| !Arc::ptr_eq(open, failed)))
    }
}

pub(crate) struct VitalsReading {
    pub vitals: pb::Vitals,
    pub asked: Instant,
    pub round_trip: Duration,
}

impl Link {
    /// `known` are the tasks that were last seen there.
    pub(super) fn new(alias: &str, route: Option<Route>, hostname: Option<String>, known: Vec<pb::Task>) -> Self {
        let origin = pb::Origin { machine_id: alias.to_owned(), host_label: hostname.clone().unwrap_or_default() };
        Self {
            alias: alias.to_owned(),
            mirror: watch::Sender::new(Mirror::new(route.is_some().then_some(origin), known)),
            route,
            hostname,
            status: watch::Sender::new(LinkStatus { opening_since: Some(Instant::now()), ..Default::default() }),
            vitals: watch::Sender::default(),
            wanted: Notify::new(),
            adopted: Default::default(),
            has_adopted: Notify::new(),
            ended: CancellationToken::new(),
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.route.is_none()
    }

    /// Whether only a queue's machine has registered it. Its tasks are followed here, but it is given nothing unasked.
    pub(crate) fn is_beyond(&self) -> bool {
        matches!(self.route, Some(Route::Beyond { .. }))
    }

    /// The alias as replies show it, which is none for this machine.
    pub(crate) fn remote_alias(&self) -> Option<String> {
        (!self.is_local()).then(|| self.alias.clone())
    }

    pub(crate) fn status(&self) -> LinkStatus {
        self.status.borrow().clone()
    }

    pub(crate) fn is_online(&self) -> bool {
        self.status.borrow().connection.is_some()
    }

    /// Hands a connection over, and waits until the link is online.
    pub(crate) async fn adopt(&self, connection: Connection) {
        *self.adopted.lock() = Some(connection);
        self.has_adopted.notify_one();
        let _ = timeout(ADOPTION_TIMEOUT, self.until_other_than(None)).await;
    }

    /// Waits until the very first attempt to dial has succeeded or failed.
    pub(crate) async fn first_attempt(&self) {
        let _ = self.status.subscribe().wait_for(|now| now.connection.is_some() || now.failure.is_some()).await;
    }

    /// Waits a little for a link that is opening, and not at all for one that has failed to open.
    pub(crate) async fn opened(&self) {
        let Some(since) = self.status().opening_since else { return };
        let mut status = self.status.subscribe();
        let _ = timeout_at(since + OPENING_TIMEOUT, status.wait_for(|now| now.opening_since.is_none())).await;
    }

    /// Waits for a connection other than `failed`, without dialling any sooner.
    pub(crate) async fn until_other_than(&self, failed: Option<&Arc<Connection>>) {
        let _ = self.status.subscribe().wait_for(|now| now.other_than(failed).is_some()).await;
    }

    /// Returns a connection other than `failed`. If there is none, the machine is dialled at once, one time.
    pub(crate) async fn connection(
        &self,
        failed: Option<&Arc<Connection>>,
        time_limit: Duration,
    ) -> Result<Arc<Connection>> {
        let before = self.status();
        if before.other_than(failed).is_none() && !self.ended.is_cancelled() {
            self.wanted.notify_one();
            let has_outcome =
                |now: &LinkStatus| now.other_than(failed).is_some() || now.failed_attempts > before.failed_attempts;
            let _ = timeout(time_limit, self.status.subscribe().wait_for(has_outcome)).await;
        }
        let now = self.status();
        now.other_than(failed).ok_or_else(|| self.unreachable(now.failure))
    }

    pub(crate) async fn connect(&self) -> Result<Arc<Connection>> {
        self.connection(None, LINK_TIMEOUT).await
    }

    pub(crate) async fn node_id(&self) -> Result<String> {
        Ok(self.connect().await?.hello.node_id.clone())
    }

    fn unreachable(&self, failure: Option<LinkError>) -> Error {
        if self.is_local() {
            let frozen =
                || Error::new(Code::BadDaemon, "this machine's node does not answer").next(["daemon", "restart"]);
            return failure.map_or_else(frozen, Error::from);
        }
        let silence = || Error::new(Code::MachineUnreachable, "no answer came in time").into();
        let LinkError { mut error, dial_fault } = failure.unwrap_or_else(silence);
        if dial_fault.is_none() {
            error.message = format!("cannot reach {}: {}", self.alias, error.message);
        }
        error.machine = Some(self.alias.clone());
        error.next(["machine", "list"])
    }

    /// The error for a stream that ended with `status`: the node's own, or else that the link was lost.
    pub(crate) fn stream_error(&self, status: &tonic::Status) -> Error {
        let lost = || self.unreachable(Some(Error::new(self.code_for_silence(), status.message()).into()));
        Error::carried_by(status).unwrap_or_else(lost)
    }

    pub(super) fn code_for_silence(&self) -> Code {
        if self.is_local() { Code::BadDaemon } else { Code::MachineUnreachable }
    }

    pub(crate) fn vitals(&self) -> Option<Arc<VitalsReading>> {
        self.vitals.borrow().clone()
    }

    /// Waits for the first reading, if the link has only just come up.
    pub(crate) async fn first_vitals(&self) {
        if self.is_online() {
            let _ = self.vitals.subscribe().wait_for(Option::is_some).await;
        }
    }

    pub(crate) async fn read_vitals(&self, connection: &Connection) -> Result<Arc<VitalsReading>, tonic::Status> {
        let ping = async {
            let sent = Instant::now();
            connection.node().get_position(pb::PositionRequest {}).await.map(|_| sent.elapsed()).unwrap_or_default()
        };
        let (asked, mut node) = (Instant::now(), connection.node());
        let (round_trip, answer) = tokio::join!(ping, node.get_vitals(pb::VitalsRequest {}));
        let vitals = answer.as_ref().map(|answer| answer.get_ref().clone()).unwrap_or_default();
        let reading = Arc::new(VitalsReading { vitals, asked, round_trip });
        self.vitals.send_replace(Some(reading.clone()));
        answer.map(|_| reading)
    }

    pub(crate) fn read_mirror<T>(&self, read: impl FnOnce(&Mirror) -> T) -> T {
        read(&self.mirror.borrow())
    }

    pub(crate) fn task(&self, id: &str) -> Option<pb::Task> {
        self.mirror.borrow().task(id)
    }

    pub(crate) fn tasks(&self) -> Vec<pb::Task> {
        self.mirror.borrow().tasks().collect()
    }

    /// Where the task's files are, if this machine has only its agent.
    pub(crate) fn files_elsewhere(&self, task: &str) -> Option<FilesAt> {
        match self.mirror.borrow().side(task)? {
            Side::Agent(files) => Some(files.clone()),
            Side::Files => None,
        }
    }

    pub(crate) fn has_only_files_of(&self, task: &str) -> bool {
        self.mirror.borrow().side(task) == Some(&Side::Files)
    }

    /// Whether the mirror has stopped following the node.
    pub(crate) fn is_stale(&self) -> bool {
        !self.is_online() || self.mirror.borrow().withheld.is_some()
    }

    pub(crate) async fn until_mirror(&self, holds: impl FnMut(&Mirror) -> bool) {
        let _ = self.mirror.subscribe().wait_for(holds).await;
    }

    /// Waits for the mirror to show a change that the node has made, so that a caller reads its own writes.
    pub(crate) async fn catch_up(&self, seq: u64) {
        let _ =
            timeout(MIRROR_TIMEOUT, self.until_mirror(|mirror| mirror.seq >= seq || mirror.withheld.is_some())).await;
    }

    /// Waits until the mirror shows all that the node has done so far.
    pub(crate) async fn refresh_mirror(&self) -> Result<()> {
        let position = self.rpc(pb::PositionRequest {}, async |to, it| to.node().get_position(it).await).await?;
        self.catch_up(position.seq).await;
        Ok(())
    }

    /// The one of `machines` that a task has moved to from this one, or has started on after waiting here.
    pub(crate) fn successor(&self, machines: &[Arc<Self>], task: &str) -> Option<Arc<Self>> {
        let claim = |link: &Self| link.read_mirror(|mirror| mirror.claim_to(task));
        let has_arrived = |other: &&Arc<Self>| {
            claim(other).is_some_and(|(epoch, _)| epoch > 0) || other.read_mirror(|mirror| mirror.has_started(task))
        };
        let best = machines.iter().filter(has_arrived).max_by_key(|other| claim(other))?;
        (best.alias != self.alias && claim(best) > claim(self)).then(|| best.clone())
    }
}
