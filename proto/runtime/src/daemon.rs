//! Starting, finding and stopping the three daemons. A file lock, never a probe, decides which process is the one.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::ExitStatus;

use prost::Message;
use rustix::fs::FlockOperation;
use rustix::process::{self, Flock, FlockType, Pid, Signal};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use crate::basics::*;
use crate::log_file;

const START_TIMEOUT: Duration = Duration::from_secs(15);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DISPLACEMENTS: usize = 20;

/// When this process first wanted a daemon.
static FIRST_CALL: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

/// The node's second socket. A call that comes in on it is from another machine.
pub const REMOTE_SOCKET: &str = "node-remote.sock";
/// The hub's second socket, which speaks JSON lines.
pub const JSON_SOCKET: &str = "api.sock";

/// Set inside a sandbox, where the hub's socket is the node's to serve and no daemon can be started.
pub const SANDBOX_VARIABLE: &str = "ROVE_SANDBOX";

/// Set for a daemon that some caller has started. Its variables are that caller's, and no task is to get them.
pub const ON_DEMAND_VARIABLE: &str = "ROVE_ON_DEMAND";

pub fn is_in_sandbox() -> bool {
    std::env::var_os(SANDBOX_VARIABLE).is_some()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    Hub,
    Node,
    PtyHost,
}

/// Which of its starter's variables a daemon gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inherit {
    /// All but the markers of an agent that the starter runs in.
    AllButMarkers,
    /// Only those of a fresh login, so that one caller's variables never reach another's engine.
    LoginOnly,
}

/// Whether a variable says "you are running inside this agent, tab or repository", which no child of ours is.
pub fn is_marker(name: &OsStr) -> bool {
    const MARKERS: &str = "ROVE_TASK_ID ROVE_TAB_ID ROVE_SESSION ROVE_TASK_REPOS ROVE_FIELD_NOTES \
        ROVE_MARK ROVE_ON_DEMAND ROVE_ROUTINE_ID ROVE_RUN_ID \
        CLAUDECODE CLAUDE_PID CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE \
        CLAUDE_EFFORT CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_SSE_PORT CLAUDE_CODE_CHILD_SESSION AI_AGENT \
        CODEX_THREAD_ID CODEX_SESSION_ID CODEX_CI CODEX_VERSION CODEX_PERMISSION_PROFILE CODEX_TOOL_CALL_ID \
        GEMINI_CLI OPENCODE CURSOR_AGENT TMUX TMUX_PANE STY ZELLIJ \
        GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX GIT_OBJECT_DIRECTORY \
        GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_IMPLICIT_WORK_TREE GIT_QUARANTINE_PATH GIT_NAMESPACE GIT_SHALLOW_FILE \
        GIT_GRAFT_FILE GIT_CONFIG GIT_CONFIG_PARAMETERS GIT_NO_REPLACE_OBJECTS GIT_REPLACE_REF_BASE GIT_PROTOCOL \
        GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS GIT_PAGER_IN_USE \
        GIT_AUTHOR_DATE GIT_COMMITTER_DATE GIT_REFLOG_ACTION GIT_CHERRY_PICK_HELP";
    const PREFIXES: [&str; 11] = [
        "GITHEAD_",
        "GIT_PUSH_",
        "GIT_TRACE2_PARENT_",
        "ROVE_WEBHOOK_",
        "ROVE_PLUGIN_",
        "ROVE_REPO_",
        "CLAUDE_CODE_SESSION_",
        "CLAUDE_CODE_MESSAGING_",
        "CLAUDE_PLUGIN_",
        "CODEX_SANDBOX",
        "CODEX_MANAGED_",
    ];
    name.to_str().is_some_and(|name| {
        MARKERS.split(' ').any(|marker| marker == name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

fn is_login_variable(name: &OsStr) -> bool {
    const NAMES: [&str; 9] = ["HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TZ", "TMPDIR", "ROVE_LOG"];
    name.to_str().is_some_and(|name| NAMES.contains(&name) || name.starts_with("LC_") || name.starts_with("XDG_"))
}

impl Daemon {
    pub const ALL: [Self; 3] = [Self::Hub, Self::Node, Self::PtyHost];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Node => "node",
            Self::PtyHost => "pty",
        }
    }

    /// The original Rove may share this folder, and has a `pty.sock` and a `pty.log` of its own.
    fn unshared_stem(self) -> &'static str {
        if self == Self::PtyHost { "pty-host" } else { self.name() }
    }

    /// The name that it runs under.
    pub fn program(self) -> String {
        format!("rove-{}", self.name())
    }

    pub fn socket(self, home: &Home) -> PathBuf {
        home.socket(&format!("{}.sock", self.unshared_stem()))
    }

    pub(crate) fn log_file(self, home: &Home) -> PathBuf {
        home.state(format!("{}.log", self.unshared_stem()))
    }

    fn file(self, home: &Home, extension: &str) -> PathBuf {
        home.state(format!("{}.{extension}", self.name()))
    }

    /// The process that holds the lock. A daemon must not ask this of itself: closing the file would release it.
    pub fn pid(self, home: &Home) -> Option<u32> {
        let lock = File::open(self.file(home, "lock")).ok()?;
        let holder = process::fcntl_getlk(&lock, &Flock::from(FlockType::WriteLock)).ok()??;
        Some(Pid::as_raw(holder.pid).cast_unsigned())
    }

    /// Connects to a daemon that is already running.
    pub async fn dial(self, home: &Home) -> io::Result<UnixStream> {
        home.check_socket_dir()?;
        UnixStream::connect(self.socket(home)).await
    }

    /// A channel that dials the daemon whenever it has to, and never starts it.
    pub fn lazy_channel(self, home: &Home) -> tonic::transport::Channel {
        let home = home.clone();
        rove_proto::rpc::endpoint().connect_with_connector_lazy(tower::service_fn(move |_| {
            let home = home.clone();
            async move { self.dial(&home).await.map(hyper_util::rt::TokioIo::new) }
        }))
    }

    /// Connects to a daemon that is running or starting, and waits for as long as one holds the lock without listening.
    /// A daemon must not dial itself in this way.
    pub async fn dial_when_ready(self, home: &Home) -> io::Result<UnixStream> {
        loop {
            match self.dial(home).await {
                Err(refusal) if refusal.kind() != ErrorKind::PermissionDenied && self.pid(home).is_some() => {
                    sleep(Duration::from_millis(2)).await;
                }
                dialled => return dialled,
            }
        }
    }

    /// Connects, starting the daemon if no process holds its lock.
    pub async fn reach(self, home: &Home, inherit: Inherit) -> Result<UnixStream> {
        LazyLock::force(&FIRST_CALL);
        let deadline = Instant::now() + START_TIMEOUT;
        let mut started: Option<Child> = None;
        loop {
            let refusal = match self.dial(home).await {
                Ok(stream) if !has_dead_listener(&stream) => return Ok(stream),
                Ok(_) => ErrorKind::ConnectionRefused.into(),
                Err(refusal) => refusal,
            };
            if refusal.kind() == ErrorKind::PermissionDenied || Instant::now() > deadline {
                let message = format!("cannot connect to {}: {refusal}", self.socket(home).display());
                let error = Error::new(Code::DaemonUnreachable, message);
                return Err(match refusal.kind() {
                    ErrorKind::PermissionDenied => error.hint("Inside Codex's sandbox, see codex.allowRoveSocket."),
                    _ => error.next(["daemon", "restart"]),
                });
            }
            match started.as_mut().map(Child::try_wait) {
                _ if is_in_sandbox() => sleep(Duration::from_millis(50)).await,
                Some(Ok(None)) => {}
                Some(Ok(Some(status))) if !status.success() => {
                    return Err(self.why_it_ended(home, status).await);
                }
                // A start that exits 0 lost the race, perhaps to a daemon that has since stopped.
                _ if self.pid(home).is_none() => {
                    let home = home.clone();
                    let spawn = move || self.spawn(&home, inherit).map_err(|cause| self.would_not_start(cause));
                    started = Some(blocking(spawn).await?);
                }
                _ => {}
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    fn would_not_start(self, cause: impl std::fmt::Display) -> Error {
        Error::new(Code::BadDaemon, format!("{} would not start: {cause}", self.program()))
    }

    /// Leaves the error that ends this daemon where the process that started it will look.
    pub fn leave_error(self, home: &Home, error: &Error) {
        // The starter falls back on stderr, which has the same words.
        let _ = fs::write(self.file(home, "error"), error.encode_to_vec());
    }

    async fn why_it_ended(self, home: &Home, status: ExitStatus) -> Error {
        let left = tokio::fs::read(self.file(home, "error")).await.ok();
        match left.and_then(|bytes| pb::Error::decode(&bytes[..]).ok()).filter(|error| !error.message.is_empty()) {
            Some(error) => self.would_not_start(&error.message).with(|own| own.hint = error.hint),
            None => {
                let printed = tokio::fs::read_to_string(self.file(home, "stderr")).await.unwrap_or_default();
                self.would_not_start(format_args!("{status}: {}", printed.trim()))
            }
        }
    }

    fn spawn(self, home: &Home, inherit: Inherit) -> io::Result<Child> {
        home.prepare().map_err(|cause| io::Error::other(format!("{}: {cause}", home.state("").display())))?;
        if !is_superseded(home) {
            link_executable(home)?;
        }
        let _ = fs::remove_file(self.file(home, "error"));
        let keep = |(name, _): &(OsString, OsString)| match inherit {
            Inherit::AllButMarkers => !is_marker(name),
            Inherit::LoginOnly => is_login_variable(name),
        };
        let mut command = Command::new(home.bin().join(self.program()));
        command.env_clear().envs(std::env::vars_os().filter(keep)).env("ROVE_HOME_DIR", home.root()).current_dir("/");
        if inherit == Inherit::LoginOnly {
            command.env(ON_DEMAND_VARIABLE, "1");
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(self.file(home, "stderr"))?);
        // SAFETY: every call is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                // A pipe inherited from the starter would keep its reader waiting for as long as the daemon lives.
                close_fds::set_fds_cloexec(3, &[]);
                crate::process_defaults::restore();
                process::setsid().map(drop).map_err(io::Error::from)
            });
        }
        command.spawn()
    }

    /// Ends the daemon and waits until it is gone. Returns whether one was running.
    pub async fn stop(self, home: &Home) -> Result<bool> {
        let Some(pid) = self.pid(home) else { return Ok(false) };
        let target = Pid::from_raw(pid.cast_signed())
            .ok_or_else(|| Error::internal(format!("{} runs in another process namespace", self.program())))?;
        for signal in [Signal::TERM, Signal::KILL] {
            // It may have exited by itself just now, which the lock shows.
            let _ = process::kill_process(target, signal).and_then(|()| process::kill_process(target, Signal::CONT));
            let deadline = Instant::now() + STOP_TIMEOUT;
            while Instant::now() < deadline {
                if self.pid(home) != Some(pid) {
                    return Ok(true);
                }
                sleep(Duration::from_millis(2)).await;
            }
        }
        Err(Error::internal(format!("{} (pid {pid}) would not stop", self.program())))
    }

    /// Stops whichever process is the daemon, and keeps any other from becoming it until this one has claimed it.
    pub async fn displace(self, home: &Home) -> Result<Claim> {
        // A hub or a link starts a node that has gone within milliseconds, and may get there first.
        for _ in 0..MAX_DISPLACEMENTS {
            let own = home.clone();
            if let Some(lock) = blocking(move || self.lock(&own)).await? {
                return Ok(Claim { lock: lock.into() });
            }
            self.stop(home).await?;
        }
        Err(Error::internal(format!("something else keeps starting {}", self.program())))
    }

    /// `None` if another process holds it. This one may take it twice.
    fn lock(self, home: &Home) -> Result<Option<File>> {
        home.prepare().describe(format_args!("create {}", home.state("").display()))?;
        let path = self.file(home, "lock");
        let lock = File::options().create(true).append(true).open(&path);
        let lock = lock.describe(format_args!("open {}", path.display()))?;
        match rustix::fs::fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::ACCESS) => return Ok(None),
            locked => locked.describe(format_args!("lock {}", path.display()))?,
        }
        Ok(Some(lock))
    }

    /// Makes this process the daemon and starts its log. `None` means that another process already is.
    pub fn claim(self, home: &Home) -> Result<Option<Claim>> {
        let Some(lock) = self.lock(home)? else { return Ok(None) };
        link_executable(home).describe(format_args!("link the executable into {}", home.bin().display()))?;
        Ok(Some(self.reclaim(home, lock.into())))
    }

    /// Like `claim`, for a process that already holds `lock`.
    pub fn reclaim(self, home: &Home, lock: OwnedFd) -> Claim {
        log_file::start(self.log_file(home));
        tracing::info!(version = rove_proto::VERSION, pid = std::process::id(), "starting");
        Claim { lock }
    }
}

/// Proof that this process owns a daemon's sockets and store.
pub struct Claim {
    lock: OwnedFd,
}

impl AsFd for Claim {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }
}

impl Claim {
    pub fn listen(&self, socket: &Path) -> Result<UnixListener> {
        // Whatever is there was left by an earlier holder of the lock.
        let _ = fs::remove_file(socket);
        UnixListener::bind(socket).describe(format_args!("listen on {}", socket.display()))
    }
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Returns when the process is asked to end.
pub async fn terminated() -> Result<()> {
    let mut term = signal(SignalKind::terminate()).describe("handle signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).describe("handle signals")?;
    tokio::select! {
        _ = term.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    Ok(())
}

/// Whether another executable has been linked since this process began, which a call in flight must not undo.
fn is_superseded(home: &Home) -> bool {
    let link = home.bin().join("rove");
    link.exists() && link.symlink_metadata().and_then(|it| it.modified()).is_ok_and(|linked| linked > *FIRST_CALL)
}

/// Makes this executable the one that daemons and hooks run. Blocks.
pub fn link_executable(home: &Home) -> io::Result<()> {
    // After an upgrade this process's own file is gone, and the links already lead to the new one.
    let Ok(executable) = std::env::current_exe().and_then(fs::canonicalize) else { return Ok(()) };
    fs::create_dir_all(home.bin())?;
    for name in Daemon::ALL.map(Daemon::program).into_iter().chain(["rove".to_owned(), "rove-askpass".to_owned()]) {
        let link = home.bin().join(name);
        if fs::canonicalize(&link).ok().as_ref() != Some(&executable) {
            let draft = link.with_extension(rove_proto::ids::fresh::<String>());
            std::os::unix::fs::symlink(&executable, &draft)?;
            fs::rename(draft, link)?;
        }
    }
    Ok(())
}

/// A killed daemon's socket still takes connections until the kernel has closed it, and for as long as a child that
/// was being started holds a copy. Its open connections may have ended by then, and their callers be back.
fn has_dead_listener(stream: &UnixStream) -> bool {
    const EXITING: u32 = 0x4;
    // From inside a sandbox, the daemon has no id.
    let Some(pid) = stream.peer_cred().ok().and_then(|peer| Pid::from_raw(peer.pid()?)) else { return false };
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    let flags = stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(6)?.parse::<u32>().ok());
    flags.is_some_and(|flags| flags & EXITING != 0) || process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
}

#[cfg(all(test, target_os = "linux"))]
#[tokio::test]
async fn a_socket_that_has_outlived_its_daemon_is_told_from_a_live_one() {
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    let (descriptor, mut command) = (listener.as_raw_fd(), std::process::Command::new("sleep"));
    // SAFETY: the descriptor is open, and the call async-signal-safe. Whoever listens last counts as the peer.
    unsafe {
        command
            .arg("60")
            .pre_exec(move || if libc::listen(descriptor, 8) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) })
    };
    let mut daemon = command.spawn().unwrap();
    let is_dead = async || has_dead_listener(&UnixStream::connect(&path).await.unwrap());
    assert!(!is_dead().await);
    daemon.kill().unwrap();
    let unreaped = process::WaitIdOptions::EXITED | process::WaitIdOptions::NOWAIT;
    process::waitid(process::WaitId::Pid(Pid::from_child(&daemon)), unreaped).unwrap();
    assert!(is_dead().await);
    daemon.wait().unwrap();
    assert!(is_dead().await);
}
