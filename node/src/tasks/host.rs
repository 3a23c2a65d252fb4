//! The node's client of the PTY host, and the services that a sandbox needs before a program starts in it.

use std::sync::OnceLock;

use rove_os::{environment, sweep};
use rove_proto::pb::Stage;
use rove_proto::pb::pty_host_client::PtyHostClient;
use rove_proto::pb::terminal_client::TerminalClient;
use rove_runtime::daemon::{Daemon, Inherit};
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

use crate::tasks::prelude::*;

/// A host that takes longer to answer counts as frozen, and its sessions as unknown.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// A renewal needs at least two tries: the one after a success is answered by the new executable.
const RENEWAL_TRIES: usize = 4;

type Client = PtyHostClient<Channel>;
type Reply<T> = Result<Response<T>, Status>;

pub(crate) struct PtyClient {
    home: Home,
    channel: Channel,
    /// False for the fake host of a unit test, which must not be started as a daemon.
    is_daemon: bool,
    sandbox_services: OnceLock<&'static dyn SandboxServices>,
}

/// What a higher layer runs for each open sandbox: its sockets, and the watches on its size and its disk.
#[tonic::async_trait]
pub(crate) trait SandboxServices: Sync {
    /// Safe to repeat. Called before each program that starts in the sandbox.
    async fn open(&self, settings: &Settings, task: &Task, sandbox_dir: &SandboxDir) -> Result<OpenSandbox>;

    /// Like [`Self::open`], for a sandbox without a task. It reaches the allowed hosts, but neither Rove nor a model.
    async fn open_for_check(&self, settings: &Settings, sandbox_dir: &SandboxDir) -> Result<OpenSandbox>;

    /// Call this once nothing runs in the sandbox.
    async fn close(&self, sandbox_dir: &SandboxDir);
}

/// What a program needs in order to use a sandbox's services.
pub(crate) struct OpenSandbox {
    /// The folder with the sandbox's sockets.
    pub sockets: PathBuf,
    /// The cgroups for the program to join.
    pub cgroups: Vec<PathBuf>,
    /// The words to put before bubblewrap's command line.
    pub prefix: Vec<String>,
}

/// Sessions by key.
pub(crate) type Sessions = HashMap<String, pb::SessionInfo>;

/// The engine that has a session's terminal: the one that Rove started, or one that a person ran from the shell.
pub(crate) fn running_engine(run: &Run, info: &pb::SessionInfo) -> Option<Protocol> {
    match info.stage() {
        Stage::Engine => Some(run.protocol),
        Stage::Shell => Protocol::of_process(info.foreground.as_ref()?),
        _ => None,
    }
}

impl PtyClient {
    pub(crate) fn new(home: &Home) -> Self {
        let channel = Daemon::PtyHost.lazy_channel(home);
        Self { home: home.clone(), channel, is_daemon: true, sandbox_services: OnceLock::new() }
    }

    #[cfg(test)]
    pub(super) fn in_process(home: &Home, channel: Channel) -> Self {
        Self { channel, is_daemon: false, ..Self::new(home) }
    }

    async fn ensure_running(&self) -> Result<()> {
        if self.is_daemon {
            Daemon::PtyHost.reach(&self.home, Inherit::LoginOnly).await?;
        }
        Ok(())
    }

    /// Sets the services. Later calls are ignored.
    pub(crate) fn serve_sandboxes_with(&self, services: &'static dyn SandboxServices) {
        self.sandbox_services.get_or_init(|| services);
    }

    pub(crate) fn sandbox_services(&self) -> Result<&'static dyn SandboxServices> {
        let services = self.sandbox_services.get().copied();
        services.ok_or_else(|| Error::new(Code::SandboxUnavailable, "this node serves no sandboxes"))
    }

    fn client(&self) -> Client {
        PtyHostClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn terminal(&self) -> TerminalClient<Channel> {
        TerminalClient::new(self.channel.clone())
    }

    /// Makes a call that changes nothing. `None` means that no host runs, and so no session is open.
    async fn read<Q: Clone, T, F>(&self, request: Q, send: impl Fn(Client, Q) -> F) -> Result<Option<T>>
    where
        F: Future<Output = Reply<T>>,
    {
        let is_gone = || Daemon::PtyHost.pid(&self.home).is_none();
        answer_unless_gone(|| send(self.client(), request.clone()), is_gone).await
    }

    /// Asks a host that runs an old executable to switch to the installed one, and waits for that.
    pub(crate) async fn renew(&self) {
        // Each try has its own connection, since the host waits for its callers to hang up.
        let client = || PtyHostClient::new(Daemon::PtyHost.lazy_channel(&self.home));
        for _ in 0..RENEWAL_TRIES {
            let asked = answer(READ_TIMEOUT, client().renew(pb::RenewRequest { protocol: rove_pty::PROTOCOL })).await;
            if !asked.is_ok_and(|reply| reply.will_renew) {
                return;
            }
        }
        tracing::warn!("the PTY host has stayed on its old executable; its log says why");
    }

    pub(crate) async fn start(&self, request: pb::StartRequest) -> Result<pb::SessionInfo> {
        let unstarted = |error: Error| Error::new(Code::SessionFailed, error.message.clone());
        self.ensure_running().await.map_err(unstarted)?;
        let request = pb::StartRequest { umask: environment::umask(), ..request };
        answer(WRITE_TIMEOUT, self.client().start(request)).await
    }

    /// `None` if no host runs.
    pub(crate) async fn list(&self, task_ids: Vec<String>) -> Result<Option<pb::SessionList>> {
        let request = pb::ListSessionsRequest { task_ids };
        self.read(request, |mut host, it| async move { host.list_sessions(it).await }).await
    }

    /// The sessions of these tasks, open or ended. An error means that the host could not be asked.
    pub(crate) async fn inventory(&self, tasks: impl IntoIterator<Item = &TaskId>) -> Result<Sessions> {
        let home = self.home.clone();
        let sessions = match self.list(tasks.into_iter().map(TaskId::to_string).collect()).await? {
            Some(list) => list.sessions,
            None => blocking(move || Ok(rove_pty::recorded_exits(&home))).await?,
        };
        Ok(sessions.into_iter().map(|info| (info.key.clone(), info)).collect())
    }

    pub(crate) async fn session(&self, key: &TabKey) -> Result<Option<pb::SessionInfo>> {
        Ok(self.inventory([&key.task]).await?.remove(&key.session()))
    }

    pub(crate) async fn follow(&self, key: &TabKey, after_hook: u64) -> Result<Streaming<pb::SessionUpdate>> {
        let request = pb::FollowRequest { key: key.session(), after_hook };
        self.read(request, |mut host, it| async move { host.follow(it).await }).await?.ok_or_else(|| not_open(key))
    }

    /// Returns once the session no longer passes `test`, or its stream of updates has ended.
    pub(super) async fn wait_while(&self, key: &TabKey, test: impl Fn(&pb::SessionInfo) -> bool) -> Result<()> {
        let mut updates = self.follow(key, u64::MAX).await?;
        while updates.message().await?.and_then(|update| update.info).is_some_and(|info| test(&info)) {}
        Ok(())
    }

    pub(crate) async fn screen(&self, key: &TabKey) -> Result<(Vec<String>, pb::SessionInfo)> {
        let screen = self.screen_with_layout(key).await?;
        Ok((screen.lines, screen.info.unwrap_or_default()))
    }

    pub(super) async fn screen_with_layout(&self, key: &TabKey) -> Result<pb::Lines> {
        let request = pb::ScreenRequest { key: key.session() };
        self.read(request, |mut host, it| async move { host.screen(it).await }).await?.ok_or_else(|| not_open(key))
    }

    pub(super) async fn close_dialog(&self, key: &TabKey, opened_at: i64) -> Result<()> {
        let request = pb::CloseDialogRequest { key: key.session(), opened_at };
        answer(READ_TIMEOUT, self.client().close_dialog(request)).await.map(drop)
    }

    /// `None` if the tab has never had a session.
    pub(crate) async fn tail(&self, key: &TabKey, after: Option<u64>, max_lines: u32) -> Result<Option<pb::Lines>> {
        let request = pb::TailRequest { key: key.session(), after, max_lines };
        match self.read(request.clone(), |mut host, it| async move { host.tail(it).await }).await {
            Err(error) if error.code() == Code::TabNotFound => Ok(None),
            Ok(None) => rove_pty::recorded_tail(&self.home, request).await,
            lines => lines,
        }
    }

    pub(crate) async fn paste(&self, request: pb::PasteRequest) -> Result<pb::PasteReply> {
        answer(WRITE_TIMEOUT, self.client().paste(request)).await
    }

    /// Whether the host has already pasted the prompt `id`. False if it cannot be asked: the paste then finds out.
    pub(crate) async fn has_pasted(&self, key: &TabKey, id: &str) -> bool {
        let request = pb::PasteRequest { key: key.session(), id: id.to_owned(), ..Default::default() };
        answer(WRITE_TIMEOUT, self.client().recall_paste(request)).await.is_ok_and(|earlier| earlier.repeated)
    }

    /// Returns whether the keys were written.
    pub(crate) async fn press(&self, key: &TabKey, keys: &[u8], foreground_pid: Option<u32>) -> Result<bool> {
        let request = pb::PressRequest { key: key.session(), keys: keys.to_vec(), foreground_pid };
        Ok(answer(WRITE_TIMEOUT, self.client().press(request)).await?.written)
    }

    pub(crate) async fn hook(&self, request: pb::HookRequest) -> Result<()> {
        answer(READ_TIMEOUT, self.client().hook(request)).await.map(drop)
    }

    pub(crate) async fn holds(&self, key: &TabKey, pid: u32) -> Result<bool> {
        let request = pb::HoldsRequest { key: key.session(), pid };
        match self.read(request, |mut host, it| async move { host.holds(it).await }).await {
            Err(error) if error.code() == Code::TabNotFound => Ok(false),
            reply => Ok(reply?.is_some_and(|reply| reply.holds)),
        }
    }

    /// How many processes the session has left running in the background.
    pub(super) async fn strays(&self, key: &TabKey) -> Result<u32> {
        let request = pb::StraysRequest { key: key.session() };
        let reply = self.read(request, |mut host, it| async move { host.strays(it).await }).await?;
        Ok(reply.map_or(0, |reply| reply.count))
    }

    /// Ends a task's sessions and drops their records, and ends what its commands have left running.
    pub(crate) async fn end(&self, task: &TaskId) -> Result<()> {
        sweep::end_task(&self.home, task).await?;
        let prefix = format!("{task}::");
        if !self.inventory([task]).await?.keys().any(|key| key.starts_with(&prefix)) {
            return Ok(());
        }
        self.ensure_running().await?;
        let request = pb::EndRequest { task_id: task.to_string(), ..Default::default() };
        answer(WRITE_TIMEOUT, self.client().end(request)).await.map(drop)
    }

    /// Ends these sessions and no others, and drops their records.
    pub(crate) async fn end_only(&self, keys: &[TabKey]) -> Result<()> {
        self.end_sessions(keys, false).await
    }

    /// Ends sessions, but keeps their records and output.
    pub(crate) async fn hang_up(&self, keys: &[TabKey]) -> Result<()> {
        self.end_sessions(keys, true).await
    }

    async fn end_sessions(&self, keys: &[TabKey], keeps_records: bool) -> Result<()> {
        let known = self.inventory(keys.iter().map(|key| &key.task)).await?;
        let keys: Vec<_> = keys.iter().map(TabKey::session).filter(|key| known.contains_key(key)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        self.ensure_running().await?;
        let request = pb::EndRequest { task_id: String::new(), keys, keeps_records };
        answer(WRITE_TIMEOUT, self.client().end(request)).await.map(drop)
    }
}

fn not_open(key: &TabKey) -> Error {
    Error::new(Code::TabNotFound, format!("{} is not open: no PTY host is running", key.session()))
}

fn no_answer(cause: &str) -> Error {
    Error::new(Code::EngineProbeFailed, format!("the PTY host did not answer: {cause}"))
}

/// A host holds its lock before it listens and after it has stopped listening, and one may start just after a call has
/// failed. So the call is repeated until a host answers or none holds the lock.
async fn answer_unless_gone<T, F>(send: impl Fn() -> F, is_gone: impl Fn() -> bool) -> Result<Option<T>>
where
    F: Future<Output = Reply<T>>,
{
    let mut cause = format!("nothing came in {} s", READ_TIMEOUT.as_secs());
    let tries = async {
        loop {
            let status = match send().await {
                Ok(response) => return Ok(Some(response.into_inner())),
                Err(status) => status,
            };
            if let Some(refusal) = Error::carried_by(&status) {
                return Err(refusal);
            }
            if is_gone() {
                return Ok(None);
            }
            status.message().clone_into(&mut cause);
            sleep(RETRY_PAUSE).await;
        }
    };
    let outcome = timeout(READ_TIMEOUT, tries).await;
    outcome.unwrap_or_else(|_| if is_gone() { Ok(None) } else { Err(no_answer(&cause)) })
}

async fn answer<T>(time_limit: Duration, call: impl Future<Output = Reply<T>>) -> Result<T> {
    match timeout(time_limit, call).await {
        Ok(Ok(response)) => Ok(response.into_inner()),
        Ok(Err(status)) => Err(Error::carried_by(&status).unwrap_or_else(|| no_answer(status.message()))),
        Err(_) => Err(no_answer(&format!("nothing came in {} s", time_limit.as_secs()))),
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use tokio::time::Instant;

    use super::*;

    const SOON: Duration = Duration::from_millis(400);

    fn no_socket() -> Result<Response<()>, Status> {
        Err(Status::unavailable("no such file"))
    }

    #[tokio::test(start_paused = true)]
    async fn a_host_that_is_starting_is_waited_for() {
        let start = Instant::now();
        let send = || ready(if start.elapsed() < SOON { no_socket() } else { Ok(Response::new(())) });
        assert_eq!(answer_unless_gone(send, || false).await, Ok(Some(())));
    }

    #[tokio::test(start_paused = true)]
    async fn a_host_that_is_stopping_is_gone_once_it_has_let_go_of_its_lock() {
        let start = Instant::now();
        assert_eq!(answer_unless_gone(|| ready(no_socket()), || start.elapsed() >= SOON).await, Ok(None));
        assert_eq!(start.elapsed(), SOON);
    }

    #[tokio::test(start_paused = true)]
    async fn a_host_that_keeps_its_lock_and_never_answers_is_not_gone() {
        let deaf = answer_unless_gone(|| ready(no_socket()), || false).await;
        assert_eq!(deaf, Err(no_answer("no such file")));
        let frozen = answer_unless_gone::<(), _>(pending, || false).await;
        assert_eq!(frozen, Err(no_answer("nothing came in 3 s")));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_is_passed_on_at_once() {
        let start = Instant::now();
        let refusal = Error::new(Code::TabNotFound, "no such session");
        let answered = answer_unless_gone::<(), _>(|| ready(Err(refusal.clone().into())), || false).await;
        assert_eq!((answered, start.elapsed()), (Err(refusal), Duration::ZERO));
    }
}
