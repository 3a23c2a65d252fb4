//! A machine as the hub knows it: a connection that is kept up, and a mirror of its tasks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rove_proto::{Code, Error, Result, pb};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::mirror::Mirror;
use crate::Hub;
use crate::dial::Route;
use crate::features::{field_notes, github_account, mail};

/// What `--machine` calls this machine.
pub(crate) const LOCAL: &str = "local";

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The kernel works the load average out this often.
const VITALS_PERIOD: Duration = Duration::from_secs(5);
const VITALS_SETTLING: Duration = Duration::from_millis(200);
/// How soon a stream that the node refused is asked for again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// How long a read waits for a link that is opening, from when it began to.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);
const MIRROR_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Link {
    pub alias: String,
    /// `None` for this machine.
    pub route: Option<Route>,
    /// As it was when the machine was registered.
    pub hostname: Option<String>,
    status: watch::Sender<Status>,
    mirror: watch::Sender<Mirror>,
    /// `None` until the node has been asked. One that gives no vitals has empty ones.
    vitals: watch::Sender<Option<Arc<Reading>>>,
    /// Cuts short the pause between attempts.
    wanted: Notify,
    /// Connections that a person has helped to open.
    offers: mpsc::Sender<Connection>,
    ended: CancellationToken,
}

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub connection: Option<Arc<Connection>>,
    /// Why there is none. Neither is set during the first attempt.
    pub trouble: Option<Error>,
    pub failed_attempts: u64,
    /// How often a connection has been lost.
    pub drops: u64,
    /// Set during the first attempt, and the first after a drop.
    opening_since: Option<Instant>,
}

pub(crate) struct Reading {
    pub vitals: pb::Vitals,
    pub asked: Instant,
    pub round_trip: Duration,
}

impl Link {
    /// Starts keeping the link up. `known` are the tasks last seen there.
    pub(crate) fn start(
        hub: &'static Hub,
        alias: &str,
        route: Option<Route>,
        hostname: Option<String>,
        known: Vec<pb::Task>,
        opened: Option<Connection>,
    ) -> Arc<Self> {
        let (offers, offered) = mpsc::channel(1);
        let origin = route
            .as_ref()
            .map(|_| pb::Origin { machine_id: alias.to_owned(), host_label: hostname.clone().unwrap_or_default() });
        let mirror = Mirror::new(origin, known);
        let link = Arc::new(Self {
            alias: alias.to_owned(),
            route,
            hostname,
            status: watch::Sender::new(Status { opening_since: Some(Instant::now()), ..Default::default() }),
            mirror: watch::Sender::new(mirror),
            vitals: watch::Sender::default(),
            wanted: Notify::new(),
            offers,
            ended: CancellationToken::new(),
        });
        let (own, mut opened, offered) = (link.clone(), opened, Arc::new(tokio::sync::Mutex::new(offered)));
        let keep_up = move || own.clone().keep_up(hub, opened.take(), offered.clone());
        tokio::spawn(
            link.ended.clone().run_until_cancelled_owned(rove_runtime::background::supervise("link", keep_up)),
        );
        link
    }

    pub(crate) fn end(&self) {
        self.ended.cancel();
        self.go_offline(Error::new(Code::UnknownMachine, format!("the machine {} has been removed", self.alias)));
    }

    pub(crate) fn is_local(&self) -> bool {
        self.route.is_none()
    }

    pub(crate) fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub(crate) fn read_mirror<T>(&self, read: impl FnOnce(&Mirror) -> T) -> T {
        read(&self.mirror.borrow())
    }

    pub(crate) async fn until_mirror(&self, holds: impl FnMut(&Mirror) -> bool) {
        let _ = self.mirror.subscribe().wait_for(holds).await;
    }

    /// Whether the mirror has stopped following the node.
    pub(crate) fn is_stale(&self) -> bool {
        self.status().connection.is_none() || self.read_mirror(|mirror| mirror.withheld.is_some())
    }

    pub(crate) fn vitals(&self) -> Option<Arc<Reading>> {
        self.vitals.borrow().clone()
    }

    /// Returns at once unless the link has only just come up.
    pub(crate) async fn first_vitals(&self) {
        if self.status().connection.is_some() {
            let _ = self.vitals.subscribe().wait_for(Option::is_some).await;
        }
    }

    pub(crate) async fn read_vitals(&self, connection: &Connection) -> Result<Arc<Reading>, tonic::Status> {
        let ping = async {
            let sent = Instant::now();
            connection.node().get_position(pb::PositionRequest {}).await.map(|_| sent.elapsed()).unwrap_or_default()
        };
        let (asked, mut node) = (Instant::now(), connection.node());
        let (round_trip, answer) = tokio::join!(ping, node.get_vitals(pb::VitalsRequest {}));
        let vitals = answer.as_ref().map(|answer| answer.get_ref().clone()).unwrap_or_default();
        let reading = Arc::new(Reading { vitals, asked, round_trip });
        self.vitals.send_replace(Some(reading.clone()));
        answer.map(|_| reading)
    }

    /// Never returns. A change among the tasks may be a new repository or a freed slot, so it also prompts a reading.
    async fn follow_vitals(&self, hub: &Hub, connection: &Connection) -> String {
        let mut changes = self.mirror.subscribe();
        loop {
            let _ = self.read_vitals(connection).await;
            hub.measured.send_replace(());
            if timeout(VITALS_PERIOD, changes.changed()).await.is_ok() {
                sleep(VITALS_SETTLING).await;
                changes.mark_unchanged();
            }
        }
    }

    /// Hands over a connection, and waits until the link is using it or another.
    pub(crate) async fn adopt(&self, connection: Connection) {
        let _ = self.offers.try_send(connection);
        let _ = timeout(MIRROR_TIMEOUT * 5, self.status.subscribe().wait_for(|now| now.connection.is_some())).await;
    }

    /// Waits for the outcome of the very first attempt.
    pub(crate) async fn settled(&self) {
        let _ = self.status.subscribe().wait_for(|now| now.connection.is_some() || now.trouble.is_some()).await;
    }

    /// Waits a little for a link that is opening. One that has failed to is not waited for.
    pub(crate) async fn opened(&self) {
        let Some(since) = self.status().opening_since else { return };
        let mut status = self.status.subscribe();
        let _ = timeout_at(since + OPENING_TIMEOUT, status.wait_for(|now| now.opening_since.is_none())).await;
    }

    /// Waits for a connection other than `spent`, and does nothing to hasten one.
    pub(crate) async fn until_other_than(&self, spent: Option<&Arc<Connection>>) {
        let is_fresh = |open: &Arc<Connection>| spent.is_none_or(|spent| !Arc::ptr_eq(open, spent));
        let _ = self.status.subscribe().wait_for(|now| now.connection.as_ref().is_some_and(is_fresh)).await;
    }

    /// A connection other than `spent`. If there is none, one attempt is made at once.
    pub(crate) async fn connection(
        &self,
        spent: Option<&Arc<Connection>>,
        time_limit: Duration,
    ) -> Result<Arc<Connection>> {
        let is_fresh = |open: &Arc<Connection>| spent.is_none_or(|spent| !Arc::ptr_eq(open, spent));
        let before = self.status();
        if let Some(connection) = before.connection.filter(is_fresh) {
            return Ok(connection);
        }
        if !self.ended.is_cancelled() {
            self.wanted.notify_one();
            let has_outcome = |now: &Status| {
                now.connection.as_ref().is_some_and(is_fresh) || now.failed_attempts > before.failed_attempts
            };
            let _ = timeout(time_limit, self.status.subscribe().wait_for(has_outcome)).await;
        }
        let now = self.status();
        now.connection.filter(is_fresh).ok_or_else(|| self.unreachable(now.trouble))
    }

    pub(crate) fn unreachable(&self, trouble: Option<Error>) -> Error {
        if self.is_local() {
            let frozen =
                || Error::new(Code::BadDaemon, "this machine's node does not answer").next(["daemon", "restart"]);
            return trouble.unwrap_or_else(frozen);
        }
        let trouble = trouble.unwrap_or_else(|| Error::new(Code::MachineUnreachable, "no answer came in time"));
        trouble.next(["machine", "list"]).with(|error| {
            // A failed dial has said so already.
            if !error.message.starts_with("cannot reach ") {
                error.message = format!("cannot reach {}: {}", self.alias, error.message);
            }
            error.machine = Some(self.alias.clone());
        })
    }

    /// Waits for the mirror to show a change that the node has made, so that a caller reads its own writes.
    pub(crate) async fn catch_up(&self, seq: u64) {
        let is_settled = |mirror: &Mirror| mirror.seq >= seq || mirror.withheld.is_some();
        let _ = timeout(MIRROR_TIMEOUT, self.mirror.subscribe().wait_for(is_settled)).await;
    }

    /// Waits until the mirror shows all that the node has done so far.
    pub(crate) async fn refresh_mirror(&self) -> Result<()> {
        let ask = async |connection: Arc<Connection>| connection.node().get_position(pb::PositionRequest {}).await;
        self.catch_up(super::resend::read(self, ask).await?.into_inner().seq).await;
        Ok(())
    }

    /// The one of `machines` that a task has moved to from this one.
    pub(crate) fn successor(&self, machines: &[Arc<Self>], task: &str) -> Option<Arc<Self>> {
        let claim = |link: &Self| link.read_mirror(|mirror| mirror.claim_to(task));
        let has_arrived = |other: &&Arc<Self>| claim(other).is_some_and(|(epoch, _)| epoch > 0);
        let best = machines.iter().filter(has_arrived).max_by_key(|other| claim(other))?;
        (best.alias != self.alias && claim(best) > claim(self)).then(|| best.clone())
    }

    pub(crate) fn code_for_silence(&self) -> Code {
        if self.is_local() { Code::BadDaemon } else { Code::MachineUnreachable }
    }

    fn go_offline(&self, trouble: Error) {
        self.status.send_modify(|status| {
            let is_redialled = status.connection.take().is_some() && !self.ended.is_cancelled();
            status.opening_since = is_redialled.then(Instant::now);
            status.trouble = Some(trouble);
        });
    }

    async fn keep_up(
        self: Arc<Self>,
        hub: &'static Hub,
        mut opened: Option<Connection>,
        offered: Arc<tokio::sync::Mutex<mpsc::Receiver<Connection>>>,
    ) {
        let mut offered = offered.lock().await;
        let mut pause = Duration::ZERO;
        loop {
            let connection = match opened.take() {
                Some(connection) => Ok(connection),
                None => tokio::select! {
                    Some(connection) = offered.recv() => Ok(connection),
                    dialled = self.dial_after(hub, pause) => dialled,
                },
            };
            let trouble = match connection {
                Ok(connection) => self.serve(hub, Arc::new(connection)).await,
                Err(trouble) => trouble,
            };
            let Status { connection: was_online, trouble: earlier, .. } = self.status();
            if earlier.as_ref() != Some(&trouble) {
                tracing::warn!(machine = self.alias, "offline: {trouble}");
            }
            self.go_offline(trouble);
            hub.changed.send_replace(());
            if was_online.is_some() {
                self.status.send_modify(|status| status.drops += 1);
                // Not none at all, so that a node that dies on every connection is not restarted in a tight loop.
                sleep(Duration::from_millis(10)).await;
                pause = Duration::ZERO;
            } else {
                self.status.send_modify(|status| status.failed_attempts += 1);
                pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            }
        }
    }

    async fn dial_after(&self, hub: &Hub, pause: Duration) -> Result<Connection> {
        if !pause.is_zero() {
            let _ = timeout(pause, self.wanted.notified()).await;
        }
        Connection::open(hub, self.route.as_ref(), None).await.map_err(|error| self.addressed(error))
    }

    /// A dial knows a route, and not that it is a registered machine's.
    fn addressed(&self, error: Error) -> Error {
        let Some(route) = &self.route else { return error };
        let aim = |hint: String, command| {
            hint.replace(&format!("`rove machine {command}`"), &format!("`rove machine {command} {}`", self.alias))
        };
        error.with(|error| {
            error.hint = error.hint.take().map(|hint| ["connect", "upgrade"].into_iter().fold(hint, aim));
            if let Route::Via { .. } = route {
                error.message = error.message.replacen("cannot reach ", &format!("cannot reach {} by ", self.alias), 1);
                error.hint = error.hint.take().map(|hint| format!("Check that the machine is up. {hint}"));
            }
        })
    }

    /// Follows the node until the connection is lost, and returns why it was.
    async fn serve(&self, hub: &'static Hub, connection: Arc<Connection>) -> Error {
        let cause = tokio::select! {
            biased;
            cause = connection.closed.clone() => cause,
            status = self.keep_mirror(hub, &connection) => status.message().to_owned(),
            cause = self.follow_vitals(hub, &connection) => cause,
            cause = hub.audience.present_to(self, &connection) => cause,
            status = Self::carry_mail(hub, &connection) => status.message().to_owned(),
            never = field_notes::keep_current(hub, self, &connection), if !self.is_local() => match never {},
            status = github_account::share_sign_ins(hub, &connection), if self.is_local() => status.message().to_owned(),
        };
        hub.audience.withdraw_prompts(self);
        Error::new(self.code_for_silence(), format!("the link was lost: {cause}"))
    }

    /// Returns when the link fails. A node that only refuses to show its tasks still takes other calls.
    async fn keep_mirror(&self, hub: &Hub, connection: &Arc<Connection>) -> tonic::Status {
        loop {
            let Err(status) = self.follow_tasks(hub, connection).await;
            let Some(refusal) = Error::carried_by(&status).filter(|_| !self.is_local()) else { return status };
            if self.mirror.send_if_modified(|mirror| mirror.withheld.replace(refusal).is_none()) {
                hub.changed.send_replace(());
            }
            self.go_online(connection);
            sleep(REFUSAL_PAUSE).await;
        }
    }

    /// Returns when the link fails. Letters that the node refuses to hand over wait there.
    async fn carry_mail(hub: &'static Hub, connection: &Connection) -> tonic::Status {
        loop {
            match mail::carry(hub, connection).await {
                Err(status) if Error::carried_by(&status).is_none() => return status,
                _ => sleep(REFUSAL_PAUSE).await,
            }
        }
    }

    fn go_online(&self, connection: &Arc<Connection>) {
        if self.status().connection.is_none() {
            tracing::info!(machine = self.alias, "online");
            self.status.send_modify(|status| {
                (status.connection, status.trouble, status.opening_since) = (Some(connection.clone()), None, None);
            });
        }
    }

    async fn follow_tasks(&self, hub: &Hub, connection: &Arc<Connection>) -> Result<Infallible, tonic::Status> {
        let mut stream = connection.node().follow_tasks(pb::FollowTasksRequest {}).await?.into_inner();
        while let Some(changes) = stream.message().await? {
            // Stored first, so that whatever a caller has been shown is still known after a restart.
            if let Err(cause) = self.store(hub, &changes).await {
                tracing::warn!(machine = self.alias, "cannot store the mirror: {cause}");
            }
            let complete = changes.complete;
            self.mirror.send_modify(|mirror| mirror.apply(changes));
            if complete {
                self.go_online(connection);
            }
            hub.changed.send_replace(());
        }
        Err(tonic::Status::unavailable("the node stopped"))
    }

    async fn store(&self, hub: &Hub, changes: &pb::TaskChanges) -> Result<()> {
        if self.is_local() {
            // One that has moved away is still written to.
            for task in changes.removed.iter().filter(|task| !self.read_mirror(|mirror| mirror.is_moving(task))) {
                hub.store.forget_dispatches(task).await?;
            }
        } else if changes.complete || !changes.tasks.is_empty() || !changes.removed.is_empty() {
            hub.store.update_mirror(&self.alias, changes.clone()).await?;
        }
        Ok(())
    }
}
