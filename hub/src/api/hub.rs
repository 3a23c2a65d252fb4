//! What every transport shares: the way in for a verb, the attached clients, and the signal to stop.

use std::sync::atomic::AtomicBool;

use rove_runtime::daemon::{self, Daemon};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::metrics::CallMetrics;
use crate::api::prelude::*;
use crate::call::{Call, Progress};
use crate::features::front_ends::FrontEnds;
use crate::fleet::Fleet;
use crate::verbs::Verbs;

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_UNREAD_PROGRESS: usize = 64;

pub(crate) struct Hub {
    pub fleet: &'static Fleet,
    pub front_ends: &'static FrontEnds,
    verbs: Verbs,
    pub calls: CallMetrics,
    pub progress: Progress,
    /// Each attached client holds a clone.
    pub viewers: Arc<()>,
    started: Instant,
    pub started_at: i64,
    pub stopping: CancellationToken,
    /// Whether the node is to stop along with the hub.
    pub stops_node: AtomicBool,
}

impl Hub {
    pub(super) fn new(fleet: &'static Fleet, front_ends: &'static FrontEnds, verbs: Verbs) -> Self {
        Self {
            fleet,
            front_ends,
            verbs,
            calls: CallMetrics::default(),
            progress: Progress::new(MAX_UNREAD_PROGRESS),
            viewers: Arc::default(),
            started: Instant::now(),
            started_at: time::now(),
            stopping: CancellationToken::new(),
            stops_node: AtomicBool::new(false),
        }
    }

    /// Every call of a verb comes through here, by whichever transport.
    pub(crate) async fn answer(
        &'static self,
        incoming: rpc::Incoming,
        member: Option<Member>,
    ) -> Result<rpc::Outgoing> {
        let (verb, caller_left) = (incoming.verb, CancellationToken::new());
        let _caller_stays = caller_left.clone().drop_guard();
        let answer = rpc::traced(incoming, move |incoming| async move {
            let mut call = Call::admit(self.fleet, incoming).await?;
            call.member = member;
            call.caller_left = caller_left;
            call.progress = Some(self.progress.clone());
            self.verbs.answer(call).await
        });
        let answer = self.calls.measure(verb, answer);
        // A change may have steps on several machines, so it goes on when its caller hangs up.
        if verb.mutates { tokio::spawn(answer).await.map_err(Error::internal)? } else { answer.await }
    }

    pub(crate) async fn status(&'static self) -> pb::DaemonStatus {
        let home = &self.fleet.home;
        let is_linked = self.fleet.local().connection(None, STATUS_TIMEOUT).await.is_ok();
        let socket = |daemon: Daemon| daemon.socket(home).to_string_lossy().into_owned();
        pb::DaemonStatus {
            daemon_pid: std::process::id(),
            node_pid: Daemon::Node.pid(home),
            pty_host_pid: Daemon::PtyHost.pid(home),
            rove_version: rove_proto::VERSION.to_owned(),
            uptime_ms: self.started.elapsed().as_millis() as i64,
            started_at: time::iso(self.started_at),
            attached_clients: Arc::strong_count(&self.viewers) as u32 - 1,
            automation_hold: false,
            resident: true,
            task_count: is_linked.then(|| self.fleet.local().read_mirror(|mirror| mirror.count())),
            home_dir: home.root().to_string_lossy().into_owned(),
            socket_path: home.socket(daemon::JSON_SOCKET).to_string_lossy().into_owned(),
            pty_socket_path: socket(Daemon::PtyHost),
            hub_socket_path: socket(Daemon::Hub),
            node_socket_path: socket(Daemon::Node),
            hostname: daemon::hostname(),
        }
    }
}
