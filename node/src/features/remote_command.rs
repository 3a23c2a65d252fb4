//! Runs one command for an agent on another machine, in its own session, on pipes or on a terminal.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;

use rove_os::sweep::Tracked;
use rove_proto::pb::ExecSignal;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, Winsize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::features::prelude::*;

/// Time for git to remove its lock files.
const HANGUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type OutputPipe = Box<dyn AsyncRead + Send + Unpin>;
pub(crate) type InputPipe = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct RemoteCommand {
    pub child: Child,
    pub controls: Controls,
    pub stdin: InputPipe,
    pub stdout: OutputPipe,
    pub stderr: OutputPipe,
}

/// Dropping it ends the command.
pub(crate) struct Controls {
    group: Pid,
    terminal: Option<OwnedFd>,
    /// `None` once the command has been sent SIGHUP.
    tracked: Mutex<Option<Tracked>>,
}

impl RemoteCommand {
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
        // SAFETY: `start_session` makes only async-signal-safe calls.
        let mut child = unsafe { command.pre_exec(move || start_session(has_terminal)) }.spawn()?;
        let group = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())).ok_or(Errno::SRCH)?;
        let controls = Controls { group, terminal, tracked: Mutex::new(Some(tracked)) };
        let (stdin, stdout, stderr): (InputPipe, OutputPipe, OutputPipe) = match &controls.terminal {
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
        Ok(Self { child, controls, stdin, stdout, stderr })
    }
}

fn command_for(start: &pb::ExecStart, environment: &Environment) -> Command {
    let own = environment.shell();
    // Agents write commands for a Bourne shell, so fish and tcsh cannot run them.
    let is_bourne = own.file_name().is_some_and(|name| name == "bash" || name == "zsh");
    let (shell, flags): (&Path, &[&str]) = match start.words.len() {
        0 => (own, &["-l"]),
        1 => (if is_bourne { own } else { Path::new("/bin/sh") }, &["-c", "--"]),
        _ => (Path::new("/bin/sh"), &["-c", r#"exec "$@""#, "rx"]),
    };
    let mut command = Command::new(shell);
    command.args(flags).args(start.words.iter().map(|word| OsStr::from_bytes(word)));
    command
}

/// Runs in the child, before its program does.
fn start_session(has_terminal: bool) -> io::Result<()> {
    rustix::process::setsid()?;
    if has_terminal {
        // SAFETY: stdin has just been set to the terminal.
        rustix::process::ioctl_tiocsctty(unsafe { BorrowedFd::borrow_raw(0) })?;
    }
    // Otherwise a node started by `nohup` would pass its ignored signals on.
    rove_runtime::process_defaults::reset_signals();
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::HUP))?;
    Ok(())
}

/// Returns the node's end of the terminal and the program's end.
fn open_terminal(size: pb::Size) -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = rove_pty::open_pty()?;
    resize(&master, size);
    Ok((master, slave))
}

fn resize(terminal: &OwnedFd, size: pb::Size) {
    if let (Ok(ws_col @ 1..), Ok(ws_row @ 1..)) = (u16::try_from(size.cols), u16::try_from(size.rows)) {
        // This fails only on a terminal that has closed.
        let _ = termios::tcsetwinsize(terminal, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 });
    }
}

pub(crate) async fn exit_code(child: &mut Child) -> io::Result<i32> {
    let status = child.wait().await?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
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
        // The command may have just exited.
        let _ = kill_process_group(self.group, signal);
    }

    pub(crate) fn resize(&self, size: pb::Size) {
        if let Some(terminal) = &self.terminal {
            resize(terminal, size);
        }
    }

    /// Call this after the command has exited. Processes that it detached on purpose run until the task is deleted.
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
            sleep(HANGUP_TIMEOUT).await;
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
