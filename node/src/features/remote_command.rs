//! One command of a remote agent, in a session of its own, on pipes or on a terminal.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use portable_pty::{PtySize, native_pty_system};
use rove_os::Environment;
use rove_os::sweep::Tracked;
use rove_proto::pb::{self, ExecSignal};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, Winsize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::process::Command;

/// Time for git to remove its lock files.
const HANGUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct Process {
    pub child: Child,
    pub controls: Controls,
    pub stdin: Writer,
    pub stdout: Reader,
    pub stderr: Reader,
}

pub(crate) struct Child(tokio::process::Child);

/// Dropping it ends the command.
pub(crate) struct Controls {
    group: Pid,
    terminal: Option<OwnedFd>,
    /// `None` once it has been hung up on.
    tracked: Mutex<Option<Tracked>>,
}

impl Process {
    pub(crate) async fn start(start: &pb::ExecStart, folder: &Path, environment: Environment) -> io::Result<Self> {
        let mut command = command_for(start, &environment);
        command.current_dir(folder).env_clear().envs(environment.variables().iter()).env("PWD", folder);
        let tracked = rove_os::command::track(&environment).await?;
        tracked.mark(&mut command);
        let terminal = match start.size {
            Some(size) => {
                let (master, slave) = open_terminal(size)?;
                command.env("TERM", start.term.as_deref().unwrap_or("dumb"));
                command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
                Some(master)
            }
            None => {
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                None
            }
        };
        let has_terminal = terminal.is_some();
        // SAFETY: `detach` makes only async-signal-safe calls.
        let mut child = unsafe { command.pre_exec(move || detach(has_terminal)) }.spawn()?;
        let group = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())).ok_or(Errno::SRCH)?;
        let controls = Controls { group, terminal, tracked: Mutex::new(Some(tracked)) };
        let (stdin, stdout, stderr): (Writer, Reader, Reader) = match &controls.terminal {
            Some(master) => (
                Box::new(pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?),
                Box::new(pipe::Receiver::from_owned_fd_unchecked(master.try_clone()?)?),
                Box::new(tokio::io::empty()),
            ),
            None => (
                Box::new(child.stdin.take().ok_or(Errno::PIPE)?),
                Box::new(child.stdout.take().ok_or(Errno::PIPE)?),
                Box::new(child.stderr.take().ok_or(Errno::PIPE)?),
            ),
        };
        Ok(Self { child: Child(child), controls, stdin, stdout, stderr })
    }
}

fn command_for(start: &pb::ExecStart, environment: &Environment) -> Command {
    let own = environment.shell();
    // Agents write for a Bourne shell, which fish and tcsh are not.
    let is_bourne = own.file_name().is_some_and(|name| name == "bash" || name == "zsh");
    let mut command = Command::new(match start.words.len() {
        0 => own,
        1 if is_bourne => own,
        _ => Path::new("/bin/sh"),
    });
    match start.words.len() {
        0 => command.arg("-l"),
        1 => command.args(["-c", "--"]),
        _ => command.args(["-c", r#"exec "$@""#, "rx"]),
    };
    command.args(start.words.iter().map(|word| OsStr::from_bytes(word)));
    command
}

/// Runs in the child, before its program does.
fn detach(has_terminal: bool) -> io::Result<()> {
    rustix::process::setsid()?;
    if has_terminal {
        rustix::process::ioctl_tiocsctty(
            // SAFETY: stdin has just been set to the terminal.
            unsafe { BorrowedFd::borrow_raw(0) },
        )?;
    }
    // A node that was started by `nohup` would pass on that it ignores some.
    rove_runtime::process_defaults::reset_signals();
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::HUP))?;
    Ok(())
}

/// Our end, and the program's.
fn open_terminal(size: pb::Size) -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = native_pty_system().openpty(PtySize::default()).map_err(io::Error::other)?;
    let (master, name) = pair.master.as_raw_fd().zip(pair.master.tty_name()).ok_or(Errno::NOTTY)?;
    // SAFETY: `pair` keeps the descriptor open until this function returns.
    let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&master, true)?;
    resize(&master, size);
    Ok((master, rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?))
}

fn resize(terminal: &OwnedFd, size: pb::Size) {
    if let (Ok(ws_col @ 1..), Ok(ws_row @ 1..)) = (u16::try_from(size.cols), u16::try_from(size.rows)) {
        // This fails only on a terminal that has closed.
        let _ = termios::tcsetwinsize(terminal, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 });
    }
}

impl Child {
    pub(crate) async fn exit_code(&mut self) -> io::Result<i32> {
        let status = self.0.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }
}

impl Controls {
    pub(crate) fn signal(&self, signal: ExecSignal) {
        let signal = match signal {
            ExecSignal::Hangup => Signal::HUP,
            ExecSignal::Interrupt => Signal::INT,
            ExecSignal::Quit => Signal::QUIT,
            ExecSignal::Terminate => Signal::TERM,
            ExecSignal::Unspecified => return,
        };
        // It may have just exited.
        let _ = kill_process_group(self.group, signal);
    }

    pub(crate) fn resize(&self, size: pb::Size) {
        self.terminal.iter().for_each(|terminal| resize(terminal, size));
    }

    /// For a command that has exited. What it has detached on purpose stays until its task is deleted.
    pub(crate) fn finish(&self) {
        self.hang_up(Tracked::finish);
    }

    /// Ends whatever is left of the command's process group.
    fn hang_up(&self, then: fn(Tracked)) {
        let (Some(tracked), group) = (self.tracked.lock().take(), self.group) else { return };
        if kill_process_group(group, Signal::HUP).is_err() {
            return then(tracked);
        }
        tokio::spawn(async move {
            tokio::time::sleep(HANGUP_TIMEOUT).await;
            let _ = kill_process_group(group, Signal::KILL);
            then(tracked);
        });
    }
}

impl Drop for Controls {
    fn drop(&mut self) {
        self.hang_up(drop);
    }
}
