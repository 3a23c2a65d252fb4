//! The node's line to the PTY host.

use std::collections::HashMap;
use std::time::Duration;

use rove_proto::daemon::{Daemon, Inherit};
use rove_proto::ids::TaskId;
use rove_proto::pb::pty_host_client::PtyHostClient;
use rove_proto::pb::terminal_client::TerminalClient;
use rove_proto::pb::{self, Stage};
use rove_proto::{Code, Error, Home, Result, blocking, rpc};
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

use crate::model::{Protocol, Run, TabKey};
use crate::{environment, pty, sweep};

/// A host that takes longer over a question is frozen, and its sessions are unknown.
const READ_PATIENCE: Duration = Duration::from_secs(3);
const WRITE_PATIENCE: Duration = Duration::from_secs(120);
/// The first protocol with sessions that have no engine, and that can be ended one by one.
const TABS_PROTOCOL: u32 = 2;
/// The try after one that works is answered by the new executable.
const RENEWAL_TRIES: usize = 4;

#[derive(Clone)]
pub(crate) struct Host {
    home: Home,
    channel: Channel,
}

/// Sessions by key.
pub(crate) type Inventory = HashMap<String, pb::SessionInfo>;

/// The engine that has a session's terminal: the one that Rove started, or one that a person ran from the shell.
pub(crate) fn running_engine(run: &Run, info: &pb::SessionInfo) -> Option<Protocol> {
    match info.stage() {
        Stage::Engine => Some(run.protocol),
        Stage::Shell => Protocol::of_process(info.foreground.as_ref()?),
        _ => None,
    }
}

impl Host {
    pub(crate) fn new(home: &Home) -> Self {
        Self { home: home.clone(), channel: rpc::lazy_channel(Daemon::PtyHost, home) }
    }

    fn client(&self) -> PtyHostClient<Channel> {
        PtyHostClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn terminal(&self) -> TerminalClient<Channel> {
        TerminalClient::new(self.channel.clone())
    }

    /// With no host, no session is open.
    pub(crate) fn is_gone(&self) -> bool {
        Daemon::PtyHost.pid(&self.home).is_none()
    }

    /// Has a host that an upgrade has left behind become the installed executable, and waits for that.
    pub(crate) async fn renew(&self) {
        // On connections of their own, since the host waits for its callers to hang up.
        let client = || PtyHostClient::new(rpc::lazy_channel(Daemon::PtyHost, &self.home));
        for _ in 0..RENEWAL_TRIES {
            let asked = answer(READ_PATIENCE, client().renew(pb::RenewRequest { protocol: pty::PROTOCOL })).await;
            if !asked.is_ok_and(|reply| reply.will_renew) {
                return;
            }
        }
        tracing::warn!("the PTY host has stayed on its old executable; its log says why");
    }

    pub(crate) async fn start(&self, request: pb::StartRequest) -> Result<pb::SessionInfo> {
        let unstarted = |error: Error| Error::new(Code::SessionFailed, error.message.clone());
        Daemon::PtyHost.reach(&self.home, Inherit::LoginOnly).await.map_err(unstarted)?;
        let request = pb::StartRequest { umask: environment::umask(), ..request };
        answer(WRITE_PATIENCE, self.client().start(request)).await
    }

    pub(crate) async fn list(&self, task_ids: Vec<String>) -> Result<pb::SessionList> {
        answer(READ_PATIENCE, self.client().list_sessions(pb::ListSessionsRequest { task_ids })).await
    }

    /// The sessions of these tasks, open or ended. An error means that nobody could look.
    pub(crate) async fn inventory(&self, tasks: impl IntoIterator<Item = &TaskId>) -> Result<Inventory> {
        let sessions = match self.list(tasks.into_iter().map(TaskId::to_string).collect()).await {
            Err(_) if self.is_gone() => self.recorded().await?,
            list => list?.sessions,
        };
        Ok(sessions.into_iter().map(|info| (info.key.clone(), info)).collect())
    }

    pub(crate) async fn session(&self, key: &TabKey) -> Result<Option<pb::SessionInfo>> {
        Ok(self.inventory([&key.task]).await?.remove(&key.session()))
    }

    async fn recorded(&self) -> Result<Vec<pb::SessionInfo>> {
        let home = self.home.clone();
        blocking(move || Ok(pty::recorded_exits(&home))).await
    }

    pub(crate) async fn follow(&self, key: &TabKey, after_hook: u64) -> Result<Streaming<pb::SessionUpdate>> {
        answer(READ_PATIENCE, self.client().follow(pb::FollowRequest { key: key.session(), after_hook })).await
    }

    pub(crate) async fn screen(&self, key: &TabKey) -> Result<(Vec<String>, pb::SessionInfo)> {
        let screen = self.screen_with_layout(key).await?;
        Ok((screen.lines, screen.info.unwrap_or_default()))
    }

    pub(super) async fn screen_with_layout(&self, key: &TabKey) -> Result<pb::Lines> {
        answer(READ_PATIENCE, self.client().screen(pb::ScreenRequest { key: key.session() })).await
    }

    pub(super) async fn close_dialog(&self, key: &TabKey, opened_at: i64) -> Result<()> {
        let request = pb::CloseDialogRequest { key: key.session(), opened_at };
        answer(READ_PATIENCE, self.client().close_dialog(request)).await.map(drop)
    }

    /// `None` if the tab has never had a session.
    pub(crate) async fn tail(&self, key: &TabKey, after: Option<u64>, max_lines: u32) -> Result<Option<pb::Lines>> {
        let request = pb::TailRequest { key: key.session(), after, max_lines };
        match answer(READ_PATIENCE, self.client().tail(request.clone())).await {
            Err(error) if error.code() == Code::TabNotFound => Ok(None),
            Err(_) if self.is_gone() => pty::recorded_tail(&self.home, request).await,
            lines => lines.map(Some),
        }
    }

    pub(crate) async fn paste(&self, request: pb::PasteRequest) -> Result<pb::PasteReply> {
        answer(WRITE_PATIENCE, self.client().paste(request)).await
    }

    /// If the host cannot say, the paste that follows finds out.
    pub(crate) async fn has_pasted(&self, key: &TabKey, id: &str) -> bool {
        let request = pb::PasteRequest { key: key.session(), id: id.to_owned(), ..Default::default() };
        answer(WRITE_PATIENCE, self.client().recall_paste(request)).await.is_ok_and(|earlier| earlier.repeated)
    }

    /// Returns whether the keys were written.
    pub(crate) async fn press(&self, key: &TabKey, keys: &[u8], foreground_pid: Option<u32>) -> Result<bool> {
        let request = pb::PressRequest { key: key.session(), keys: keys.to_vec(), foreground_pid };
        Ok(answer(WRITE_PATIENCE, self.client().press(request)).await?.written)
    }

    pub(crate) async fn hook(&self, request: pb::HookRequest) -> Result<()> {
        answer(READ_PATIENCE, self.client().hook(request)).await.map(drop)
    }

    pub(crate) async fn holds(&self, key: &TabKey, pid: u32) -> Result<bool> {
        match answer(READ_PATIENCE, self.client().holds(pb::HoldsRequest { key: key.session(), pid })).await {
            Err(error) if error.code() == Code::TabNotFound || self.is_gone() => Ok(false),
            reply => Ok(reply?.holds),
        }
    }

    /// Ends a task's sessions and drops their records, and ends what its commands have left running.
    pub(crate) async fn end(&self, task: &TaskId) -> Result<()> {
        sweep::end_task(&self.home, task).await?;
        let prefix = format!("{task}::");
        if !self.inventory([task]).await?.keys().any(|key| key.starts_with(&prefix)) {
            return Ok(());
        }
        Daemon::PtyHost.reach(&self.home, Inherit::LoginOnly).await?;
        let request = pb::EndRequest { task_id: task.to_string(), ..Default::default() };
        answer(WRITE_PATIENCE, self.client().end(request)).await.map(drop)
    }

    /// Ends these sessions and no others, and drops their records.
    pub(crate) async fn end_only(&self, keys: &[TabKey]) -> Result<()> {
        self.end_sessions(keys, false).await
    }

    /// Ends sessions, which can still be read afterwards.
    pub(super) async fn hang_up(&self, keys: &[TabKey]) -> Result<()> {
        self.end_sessions(keys, true).await
    }

    async fn end_sessions(&self, keys: &[TabKey], keeps_records: bool) -> Result<()> {
        let known = self.inventory(keys.iter().map(|key| &key.task)).await?;
        let keys: Vec<_> = keys.iter().map(TabKey::session).filter(|key| known.contains_key(key)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        self.require_tabs().await?;
        answer(WRITE_PATIENCE, self.client().end(pb::EndRequest { task_id: String::new(), keys, keeps_records }))
            .await
            .map(drop)
    }

    /// The host outlives upgrades, and an older one would drop the fields that it does not know.
    pub(super) async fn require_tabs(&self) -> Result<()> {
        Daemon::PtyHost.reach(&self.home, Inherit::LoginOnly).await?;
        if self.list(vec![String::new()]).await?.protocol >= TABS_PROTOCOL {
            return Ok(());
        }
        Err(Error::new(Code::DaemonVersionSkew, "the running PTY host is an older build, which cannot do this")
            .hint("Stopping it ends every engine on its machine.")
            .next(["daemon", "stop", "--end-sessions"]))
    }
}

async fn answer<T>(patience: Duration, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
    let silent = |cause: &str| Error::new(Code::EngineProbeFailed, format!("the PTY host did not answer: {cause}"));
    match timeout(patience, call).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        Ok(Err(status)) => Err(Error::carried_by(&status).unwrap_or_else(|| silent(status.message()))),
        Err(_) => Err(silent(&format!("nothing came in {} s", patience.as_secs()))),
    }
}
