//! Starts programs on terminals, and reaps them and their orphans.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rove_os::sweep::{self, ProcessMark};
use rove_runtime::prelude::*;
use rove_runtime::process_defaults;
use rustix::fs::{Mode, RawMode};
use rustix::process::{self, Resource, Rlimit, WaitOptions};
use sha2::{Digest, Sha256};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, oneshot};

use crate::device::{Pty, Size};

/// This variable holds the session's generation in each of its processes, so that an orphan can be traced back.
pub(super) const SESSION_VARIABLE: &str = "ROVE_SESSION";

/// Identifies the session of an orphan that has cleared its environment; see [`sweep::set_stamp`].
pub(super) fn stamp(generation: &str) -> u64 {
    // A hash that every build computes alike, since a session outlives an upgrade.
    Sha256::digest(generation)[..8].iter().fold(0, |stamp, byte| stamp << 8 | u64::from(*byte)) >> 2 | 1 << 40
}

/// Marks the processes of all this home's sessions, so that the next host finds them if this one is killed. Blocks.
pub(super) fn host_mark(home: &Home) -> ProcessMark {
    ProcessMark::of_owner(home, "sessions")
}

/// The folder and the variables that all stages of a session run with.
pub(super) struct StageEnvironment {
    pub cwd: PathBuf,
    pub env: Vec<pb::Variable>,
    pub generation: String,
    pub umask: Option<u32>,
}

pub(super) struct Child {
    pub pid: u32,
    pub pty: Arc<Pty>,
    pub exited: oneshot::Receiver<ExitStatus>,
}

/// The host's child processes. One lock guards them, so that no child is reaped before it is registered, and none
/// inherits a half-opened terminal.
pub(super) struct Children {
    waiting: HashMap<u32, oneshot::Sender<ExitStatus>>,
    /// The limit on open files that the host was started with, and that programs expect.
    pub open_files: Rlimit,
    mark: ProcessMark,
}

impl Children {
    /// Makes this process the parent of all orphans below it, and starts reaping.
    pub(super) fn adopt(home: &Home) -> Result<Arc<Mutex<Self>>> {
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid())).describe("become a subreaper")?;
        let open_files = process::getrlimit(Resource::Nofile);
        if let Err(cause) = process::setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files }) {
            tracing::warn!(%cause, "cannot raise the limit on open files");
        }

        let mut deaths = signal(SignalKind::child()).describe("handle signals")?;
        let children = Arc::new(Mutex::new(Self { waiting: HashMap::new(), open_files, mark: host_mark(home) }));
        let reaper = children.clone();
        tokio::spawn(async move {
            while deaths.recv().await.is_some() {
                reaper.lock().await.reap();
            }
        });
        Ok(children)
    }

    /// Registers a child, which may have been started before an upgrade.
    pub(super) fn register(&mut self, pid: u32, pty: Arc<Pty>) -> Child {
        let (waiter, exited) = oneshot::channel();
        self.waiting.insert(pid, waiter);
        Child { pid, pty, exited }
    }

    pub(super) fn is_unreaped(&self, pid: u32) -> bool {
        self.waiting.contains_key(&pid)
    }

    pub(super) fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if let Some(waiter) = self.waiting.remove(&pid.as_raw_pid().cast_unsigned()) {
                let _ = waiter.send(ExitStatus::from_raw(status.as_raw()));
            }
        }
    }

    /// Runs a stage's program on a terminal of its own, so that nothing typed for one stage can reach the next.
    pub(super) async fn spawn(
        &mut self,
        stage: pb::Stage,
        argv: &[String],
        environment: &StageEnvironment,
        size: Size,
    ) -> Result<Child> {
        let (program, arguments) = argv.split_first().ok_or_else(|| failed("there is no program to run"))?;
        let mut command = Command::new(program);
        let variables = environment.env.iter().map(|set| (OsStr::from_bytes(&set.name), OsStr::from_bytes(&set.value)));
        command.args(arguments).current_dir(&environment.cwd);
        command.env_clear().envs(variables).env(SESSION_VARIABLE, &environment.generation);
        command.env(sweep::VARIABLE, self.mark.0.to_string());

        let (program, cwd, open_files) = (program.clone(), environment.cwd.clone(), self.open_files);
        let (stamp, umask) = (stamp(&environment.generation), environment.umask);
        let (pid, pty) = blocking(move || {
            let pty = Pty::open().map_err(|cause| failed(format!("cannot open a terminal: {cause}")))?;
            pty.resize(size);
            match spawn_on(&pty, command, stage != pb::Stage::Init, open_files, stamp, umask) {
                Ok(pid) => Ok((pid, pty)),
                Err(_) if !cwd.is_dir() => Err(failed(format!("the folder {} does not exist", cwd.display()))),
                Err(cause) => Err(failed(format!("cannot run {program}: {cause}"))),
            }
        })
        .await?;

        Ok(self.register(pid, Arc::new(pty)))
    }
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(Code::SessionFailed, message)
}

fn spawn_on(
    pty: &Pty,
    mut command: Command,
    interactive: bool,
    open_files: Rlimit,
    stamp: u64,
    umask: Option<u32>,
) -> io::Result<u32> {
    let input = if interactive { pty.slave()?.into() } else { Stdio::null() };
    command.stdin(input).stdout(pty.slave()?).stderr(pty.slave()?);
    // SAFETY: every call is async-signal-safe, and descriptor 0 is open by the time that the closure runs.
    unsafe {
        command.pre_exec(move || {
            // A signal that the host's starter ignored would otherwise stay ignored in every engine.
            process_defaults::reset_signals();
            if let Some(umask) = umask {
                process::umask(Mode::from_raw_mode(umask as RawMode));
            }
            process::setsid()?;
            if interactive {
                process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?;
            }
            close_fds::set_fds_cloexec(3, &[]);
            sweep::set_stamp(stamp);
            Ok(process::setrlimit(Resource::Nofile, open_files)?)
        });
    }
    Ok(command.spawn()?.id())
}

pub(super) fn signal_name(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).to_owned(),)*
                _ => format!("SIG{signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGSYS)
}
